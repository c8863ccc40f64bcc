/** What the main thread tells the decoding thread. Each reader of a source has a number, and a format of its own there. */
export type Order =
  | { readonly kind: 'tray'; readonly memory: SharedArrayBuffer }
  | { readonly kind: 'open'; readonly reader: number; readonly options: unknown }
  | { readonly kind: 'decode'; readonly reader: number; readonly tray: number }
  | { readonly kind: 'schema'; readonly reader: number; readonly id: number; readonly texts: readonly string[] }
  | { readonly kind: 'close'; readonly reader: number }

/** All that the decoding thread ever says. It never asks a registry itself. */
export interface SchemaWish {
  readonly reader: number
  readonly id: number
}
