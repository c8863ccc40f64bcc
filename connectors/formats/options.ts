import type { Logger } from 'pino'
import type { Format, FormatRecipe } from '../../src/changelog/format.ts'
import type { DeclaredType } from './types/declared.ts'

export interface RegistryOptions {
  readonly url: string
  readonly username?: string
  readonly password?: string
  readonly token?: string
  /** PEM text. */
  readonly ca?: string
  readonly cert?: string
  readonly key?: string
}

/** The part of a sink's `source` that concerns its format. */
export interface FormatOptions {
  readonly format: string
  readonly types?: Readonly<Record<string, string | DeclaredType>>
  readonly registry?: RegistryOptions
  readonly placeholder?: string
  readonly 'key-column'?: string
}

export type FormatOption = Exclude<keyof FormatOptions, 'format'>

export interface SchemaSource {
  /** A schema's text, after those of all that it refers to. Throws BAD_DATA if there is no such schema. */
  schemaTexts(id: number, signal: AbortSignal): Promise<readonly string[]>
}

export type LoadedFormat = Format & Partial<Pick<FormatRecipe, 'schemaTexts'>>

export interface FormatContext {
  readonly log: Pick<Logger, 'warn' | 'info'>
  /** Takes the place of the options' registry, which may then be left out. */
  readonly schemas?: SchemaSource
}
