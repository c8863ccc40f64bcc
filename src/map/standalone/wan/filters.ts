import type { TableShape } from '../../../changelog/columns.ts'
import { parseValue, type Value } from '../../../changelog/values.ts'
import type { Key } from '../../../service/key-values.ts'
import { messageOf, UpsinkError } from '../../../support/errors.ts'
import { type Extension, loadFunction } from '../../extensions.ts'
import { bareKeyJson, decodeKey } from '../../keys.ts'

export interface WanEvent<V = Value, K = Key> {
  readonly map: string
  readonly type: 'updated' | 'removed'
  readonly key: K
  /** Undefined for a removal. */
  readonly value: V | undefined
}

/** True keeps the event from being sent. It may be asked again, and must then give the same answer. */
export type WanFilter<V = Value, K = Key> = (event: WanEvent<V, K>) => boolean

/** Whether a change passes all of a target's filters. */
export type Sieve = (shape: TableShape, key: Buffer, value: Buffer | undefined) => boolean

export async function loadSieve(extensions: readonly Extension[], map: string, baseDir: string): Promise<Sieve> {
  if (extensions.length === 0) return () => true
  const filters = await Promise.all(
    extensions.map((one) => loadFunction<WanFilter<Value, Value>>(one, baseDir, 'filter')),
  )
  return (shape, key, value) => {
    const type = value ? 'updated' : 'removed'
    const event = { map, type, key: decodeKey(shape, key), value: value && parseValue(value) } as const
    try {
      return !filters.some((filter) => {
        const answer: unknown = filter(event)
        if (!(answer instanceof Promise)) return answer
        answer.catch(() => undefined)
        throw new Error('it must answer at once, not with a promise')
      })
    } catch (cause) {
      const message = `a filter failed on the key ${bareKeyJson(shape, key)}: ${messageOf(cause)}`
      throw new UpsinkError('DESTINATION', message, { cause })
    }
  }
}
