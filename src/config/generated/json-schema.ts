import { z } from 'zod'
import { formatNames } from '../../../connectors/formats/catalog.ts'
import { formatOptionsShape } from '../../../connectors/formats/config.ts'
import { formatBytes, formatMilliseconds } from '../quantities.ts'
import { configShape } from '../schema.ts'

export type JsonSchema = z.core.JSONSchema.JSONSchema

/** Stands for a function or an object of the user's, which no file can hold. */
const LIBRARY_ONLY = 'library only'

const TEXT: JsonSchema = { type: 'string' }
const quantity = (title: string, units: string): JsonSchema => ({
  title,
  anyOf: [{ type: 'string', pattern: `^\\d+(\\.\\d+)? ?(${units})$` }, { const: 0 }],
})

/** zod cannot see into a check that is a function, so each is known by the first of these values that it accepts. */
const CUSTOM: readonly (readonly [sample: unknown, meaning: JsonSchema])[] = [
  ['any text', TEXT],
  ['1MiB', quantity('size', '[kKmMgGtT][iI]?[bB]|[bB]')],
  ['1s', quantity('duration', 'ms|s|m|min|h|d')],
  ...['http://host', 'postgres://host'].map(
    (url) => [[url], { title: 'URL or URLs', anyOf: [TEXT, { type: 'array', items: TEXT }] }] as [unknown, JsonSchema],
  ),
  ['./module.js', TEXT],
]

function accepts(schema: z.core.$ZodType, value: unknown): boolean {
  return z.safeParse(schema, value).success
}

function complete({ zodSchema, jsonSchema }: { zodSchema: z.core.$ZodTypes; jsonSchema: JsonSchema }): void {
  const { def } = zodSchema._zod
  if (zodSchema === formatOptionsShape.format) jsonSchema.enum = formatNames()
  if (jsonSchema.maximum === Number.MAX_SAFE_INTEGER) delete jsonSchema.maximum
  if (jsonSchema.minimum === Number.MIN_SAFE_INTEGER) delete jsonSchema.minimum
  delete jsonSchema.readOnly
  if (def.type === 'custom') {
    const meaning = CUSTOM.find(([sample]) => accepts(zodSchema, sample))?.[1]
    Object.assign(jsonSchema, meaning ?? { title: LIBRARY_ONLY, not: {} })
  }
  if (def.type !== 'default') return
  // Such a default is what parsing gives, and is shown only if it can be written as well.
  const given = def.defaultValue
  const spellings = typeof given === 'number' ? [given, formatBytes(given), formatMilliseconds(given)] : [given]
  jsonSchema.default = spellings.find((spelling) => accepts(def.innerType, spelling))
}

/** The config as `start` takes it. */
export function plainJsonSchema(): JsonSchema {
  const options = { io: 'input', target: 'draft-07', unrepresentable: 'any', override: complete } as const
  return JSON.parse(JSON.stringify(z.toJSONSchema(configShape, options)))
}

export function choicesOf(schema: JsonSchema): JsonSchema[] | undefined {
  return (schema.anyOf ?? schema.oneOf) as JsonSchema[] | undefined
}

/** The config as a file holds it, where any plain value may come from a variable. */
export function fileJsonSchema(): JsonSchema {
  const definitions = { variable: { type: 'string', pattern: '\\$\\{' } } as const
  return { title: 'upsink.yaml', ...forFile(plainJsonSchema()), definitions }
}

function forFile(schema: JsonSchema): JsonSchema {
  const { properties, additionalProperties, items, description } = schema
  const choices = choicesOf(schema)
  if (choices) return { ...schema, oneOf: undefined, anyOf: choices.filter(fitsFile).map(forFile) }
  if (schema.type === 'array') return { ...schema, items: items && forFile(items as JsonSchema) }
  if (schema.type === 'object') {
    const entries = Object.entries((properties ?? {}) as Record<string, JsonSchema>).filter(([, one]) => fitsFile(one))
    return {
      ...schema,
      properties: properties && Object.fromEntries(entries.map(([name, property]) => [name, forFile(property)])),
      additionalProperties:
        typeof additionalProperties === 'object' ? forFile(additionalProperties) : additionalProperties,
    }
  }
  const isConstrained = schema.type !== 'string' || (schema.pattern ?? schema.enum ?? schema.format) !== undefined
  if (schema.type === undefined || 'const' in schema || !isConstrained) return schema
  const bare = { ...schema, description: undefined, default: undefined }
  return { description, default: schema.default, anyOf: [bare, { $ref: '#/definitions/variable' }] }
}

function fitsFile({ title, items, required = [], properties = {} }: JsonSchema): boolean {
  const needed = [...(items ? [items] : []), ...required.map((name) => properties[name] ?? {})] as JsonSchema[]
  return title !== LIBRARY_ONLY && needed.every(fitsFile)
}
