import { UpsinkError } from '../support/errors.ts'
import { harmlessLines } from './harmless.ts'

/** Resolves once standard output has taken it, so a slow reader slows the writer. */
export function print(output: string | Uint8Array): Promise<void> {
  return new Promise((resolve, reject) => process.stdout.write(output, (error) => (error ? reject(error) : resolve())))
}

/** Calls `stop` at the first SIGTERM or SIGINT; a second one ends the process at once, which the state survives. */
export function onStopSignal(stop: () => void): void {
  const signals = ['SIGTERM', 'SIGINT'] as const
  const listener = (): void => {
    for (const signal of signals) process.off(signal, listener)
    stop()
  }
  for (const signal of signals) process.on(signal, listener)
}

/** Aborts when `onStopSignal` would call, with the error for work that is then left unfinished. */
export function stopSignal(): AbortSignal {
  const stopping = new AbortController()
  onStopSignal(() => stopping.abort(new UpsinkError('STOPPED', 'Stopped by a signal before the end.')))
  return stopping.signal
}

/** What a command has done: as facts for a script, or in words. */
export function printOutcome(asJson: boolean | undefined, facts: object, words: string): Promise<void> {
  return print(`${asJson ? JSON.stringify(facts) : harmlessLines(words)}\n`)
}

/** For output that programs have always been able to read: it is a table only on a terminal, or when that is asked for. */
export function wantsTable({ json, table }: { json?: boolean; table?: boolean }): boolean {
  return table ?? (!json && Boolean(process.stdout.isTTY))
}
