import type { Format } from '../../src/changelog/format.ts'
import { badData, hasCode } from '../../src/support/errors.ts'
import { loadFormat, recipeOf } from './catalog.ts'
import { guessFormat } from './guess.ts'
import type { FormatContext, FormatOptions } from './options.ts'

export { formatNames, registerFormat } from './catalog.ts'
export type { CustomChange, CustomMessage, FormatDefinition } from './custom.ts'
export { guessFormat } from './guess.ts'
export type { FormatContext, FormatOptions, RegistryOptions, SchemaSource } from './options.ts'
export { type DeclaredType, parseColumnType } from './types/declared.ts'

/** The format that the options name. When it refuses a message in another known format, the cause names that one. */
export async function createFormat(options: FormatOptions, context: FormatContext): Promise<Format> {
  const format = await loadFormat(options, context)
  return {
    recipe: recipeOf(options, format),
    prepare: format.prepare?.bind(format),
    decode(message, changes) {
      try {
        format.decode(message, changes)
      } catch (error) {
        if (!hasCode(error, 'BAD_DATA')) throw error
        const guess = guessFormat(message)
        // Bytes alone do not tell one Avro format from another; those formats say it themselves, from the schema.
        if (!guess || guess === options.format || (guess.endsWith('avro') && options.format.endsWith('avro')))
          throw error
        throw badData(`the message seems to be ${guess}, but the format is set to ${options.format} (${error.message})`)
      }
    },
  }
}
