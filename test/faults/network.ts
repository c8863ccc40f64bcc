import { isDeepStrictEqual } from 'node:util'
import type { Delivery } from '../../src/index.ts'
import type { Interceptor, MemoryDestination } from '../../src/testing/index.ts'

/** What lies between the sink and its replicas. */
export class Network {
  /** One request in this many goes wrong; 0 for none. */
  faultEvery = 0
  /** Called before and after each request, where the sender may die. */
  onStep = () => {}
  /** The promises about a batch's id that the sink has broken. */
  readonly brokenPromises: string[] = []
  readonly #below: (bound: number) => number
  readonly #late: (() => void)[] = []

  constructor(below: (bound: number) => number) {
    this.#below = below
  }

  /** A replica with no marks drops repeats as its receiver is told to: by their sequence in their conversation. */
  connect(replica: MemoryDestination, { hasMarks }: { hasMarks: boolean }, plant: Interceptor = (_, apply) => apply()) {
    const offered = new Map<string, Delivery>()
    const lastSequences = new Map<string, number>()
    replica.intercept = (batch, apply) => {
      const { conversation, sequence } = batch
      const id = `${conversation}:${sequence}`
      if (!hasMarks && !isDeepStrictEqual(offered.get(id) ?? batch, batch))
        this.brokenPromises.push(`the batch ${id} came again with other changes`)
      offered.set(id, batch)
      this.#carry(() => {
        if (!hasMarks && sequence <= (lastSequences.get(conversation) ?? -1)) return
        lastSequences.set(conversation, sequence)
        plant(batch, apply)
      })
    }
  }

  #carry(arrive: () => void) {
    const fault = this.faultEvery > 0 && this.#below(this.faultEvery) === 0 ? this.#below(5) : undefined
    this.onStep()
    if (fault === 0) throw new Error('the request was lost')
    if (fault === 1) {
      this.#late.push(arrive)
      throw new Error('the request is taking too long')
    }
    arrive()
    this.onStep()
    if (fault === 2) throw new Error('the acknowledgement was lost')
    if (fault === 3) this.#late.push(arrive)
    if (fault === 4) unanswered(arrive)
  }

  /** Some of the requests that their senders gave up on, and of the copies of answered ones, arrive after all. */
  deliverLate(count = this.#late.length) {
    for (let left = count; left > 0 && this.#late.length > 0; left--)
      unanswered(this.#late.splice(this.#below(this.#late.length), 1)[0])
  }
}

function unanswered(arrive: () => void) {
  try {
    arrive()
  } catch {
    // The replica has refused it, and nobody is waiting to hear that.
  }
}
