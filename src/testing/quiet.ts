// A virtual clock may move only when the service has done all that it can do at the present time. The service has no
// way to say so, and would have to keep one true in every feature. Node can: when no request to a file or to LevelDB
// is under way, and no callback is queued, whatever is left waits for a message, a destination or the clock.

import { createHook } from 'node:async_hooks'
import { setImmediate } from 'node:timers/promises'

/** The resources that stand for one request, and end with their callback. */
const REQUEST = /^(?:FSREQ|FILEHANDLECLOSEREQ|classic_level)/

const requests = new Set<number>()
let onLastRequest: (() => void) | undefined
let watchers = 0
let waiting: Promise<void> | undefined

const hook = createHook({
  init(id, type) {
    if (type !== 'PROMISE' && REQUEST.test(type)) requests.add(id)
  },
  after(id) {
    if (requests.delete(id) && requests.size === 0) onLastRequest?.()
  },
})

/** `untilQuiet` knows of the requests that begin between this call and that of the returned function. */
export function watchRequests(): () => void {
  if (watchers++ === 0) hook.enable()
  return () => {
    if (--watchers > 0) return
    hook.disable()
    requests.clear()
    onLastRequest?.()
  }
}

/** Callers share one wait, since each would take the other's turns of the event loop for work. */
export function untilQuiet(): Promise<void> {
  waiting ??= waitForQuiet().finally(() => {
    waiting = undefined
  })
  return waiting
}

async function waitForQuiet(): Promise<void> {
  do {
    if (requests.size > 0) {
      await new Promise<void>((resolve) => {
        onLastRequest = resolve
      })
    }
    await setImmediate()
  } while (requests.size > 0 || process.getActiveResourcesInfo().includes('Immediate'))
}
