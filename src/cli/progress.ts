const INTERVAL_MS = 500
const CLEAR_LINE = '\r\x1b[K'

/** Keeps one line of progress on standard error, if that is a terminal, until the returned function is called. */
export function showProgress(
  read: () => { messages: number; rows: number; bytesLeft: number | undefined },
): () => void {
  if (!process.stderr.isTTY) return () => undefined
  const count = (value: number): string => Math.round(value).toLocaleString('en-US')
  let last = { messages: read().messages, atMs: performance.now() }
  let hasShown = false
  const timer = setInterval(() => {
    const { messages, rows, bytesLeft } = read()
    const atMs = performance.now()
    const rate = (1000 * (messages - last.messages)) / (atMs - last.atMs)
    const left = bytesLeft === undefined ? '' : `, ${count(bytesLeft / 2 ** 20)} MiB to go`
    process.stderr.write(
      `${CLEAR_LINE}${count(messages)} messages, ${count(rate)} a second, ${count(rows)} rows${left}`,
    )
    last = { messages, atMs }
    hasShown = true
  }, INTERVAL_MS)
  return () => {
    clearInterval(timer)
    if (hasShown) process.stderr.write(CLEAR_LINE)
  }
}
