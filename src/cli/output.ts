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
