import type { Format } from '../../../src/changelog/format.ts'
import { FlatDebezium, isAddedColumn } from '../debezium/flat.ts'
import { Placeholders } from '../debezium/placeholders.ts'
import type { KeyReader } from '../key-reader.ts'
import type { FormatContext, FormatOptions, LoadedFormat, RegistryOptions } from '../options.ts'
import type { RowReading } from '../rows.ts'
import { declaredTypes } from '../types/declared-types.ts'
import { Upserts } from '../upsert.ts'
import { AvroEnvelopes } from './envelope.ts'
import { AvroKeys } from './keys.ts'
import { Registry } from './registry.ts'
import { AvroRows } from './rows.ts'
import { SchemaCache } from './schema-cache.ts'

type Make = (schemas: SchemaCache, keys: KeyReader, values: RowReading, context: FormatContext) => Format

function avroFormat(producer: 'debezium' | 'other', make: Make) {
  return (options: FormatOptions, context: FormatContext): LoadedFormat => {
    const schemas = new SchemaCache(context.schemas ?? new Registry(options.registry as RegistryOptions, context))
    // A decimal that Avro's schema does not know of can only be text or a number.
    const declared = declaredTypes(options, 'other')
    const keys = new AvroKeys(schemas, declared, options['key-column'])
    const standIns = producer === 'debezium' ? new Placeholders(options.placeholder) : undefined
    const format = make(schemas, keys, { declared, standIns }, context)
    return {
      schemaTexts: (id) => schemas.textsOf(id),
      prepare: (messages, signal) => schemas.prepare(messages, signal),
      decode: (message, changes) => format.decode(message, changes),
    }
  }
}

export const debeziumAvro = avroFormat('debezium', (schemas, keys, values) => new AvroEnvelopes(schemas, keys, values))

export const debeziumFlatAvro = avroFormat(
  'debezium',
  (schemas, keys, values, context) =>
    new FlatDebezium(keys, new AvroRows(schemas, values, isAddedColumn), 'avro', context),
)

export const upsertAvro = avroFormat(
  'other',
  (schemas, keys, values) => new Upserts(keys, new AvroRows(schemas, values), 'avro'),
)
