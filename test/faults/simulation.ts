import { deepStrictEqual } from 'node:assert'
import { basename, sep } from 'node:path'
import { type Interceptor, startTest, type TestMessage } from '../../src/testing/index.ts'
import { seeded } from '../../src/testing/seeded.ts'
import { STRATEGY_NAMES } from '../../strategies/index.ts'
import { checkAgainstModel, checkOutboxIsEmpty } from './checks.ts'
import { SimulatedDisk } from './disk.ts'
import { Network } from './network.ts'
import { capturedTable, retractStream, type Workload } from './workloads.ts'

export interface Scenario {
  readonly rounds: number
  /** Whether to crash at a durable step, such as `sync .journal`; by default, at random. */
  readonly crashesAt?: (step: string) => boolean
  /** Faults that the product cannot know of, which the checks must find. */
  readonly plant?: {
    readonly inSource?: (messages: TestMessage[]) => TestMessage[]
    readonly inReplica?: Interceptor
    readonly atEnd?: () => void
  }
}

/** Limits are tiny, so that a few messages take the paths of a large table: checkpoints, spools, many batches. */
function configOf(below: (bound: number) => number, { format, match }: Workload): any {
  const pick = <T>(...choices: T[]) => choices[below(choices.length)]
  const forwarding = () => ({
    lanes: pick(1, 1, 2, 3),
    routing: pick('hash', 'path-service'),
    window: { count: pick(1, 2, 100), linger: pick('0ms', '0ms', '300ms') },
    quota: pick('1GiB', '200B'),
    retry: { base: '100ms', max: '1s', jitter: 0 },
  })
  const type = pick(...STRATEGY_NAMES)
  const orders = {
    source: { topics: ['in'], format },
    key: ['id'],
    match,
    strategy: type === 'ADAPTIVE' ? { type, high: 2, low: 1 } : type,
    'on-error': 'dead-letter',
    map: pick(undefined, undefined, { indexes: { id: { ordered: true } } }),
    segments: pick(undefined, undefined, {}),
    destinations: {
      marked: { type: 'postgres', url: 'postgres://replica.invalid', ...forwarding() },
      unmarked: { type: 'http', url: 'http://replica.invalid', ...forwarding() },
    },
  }
  return { state: { memory: pick('64MiB', '64MiB', '16KiB') }, sinks: { orders } }
}

/**
 * Runs the real service while the network, the replicas and the machine fail. Then all heals, and the table, the emitted
 * changes and each replica's rows and history must be the model's, with nothing left in the outbox.
 *
 * The seed settles the input, the config and the faults. When LevelDB's threads finish is up to the system, so a
 * seed that fails may need a few runs to fail again.
 */
export async function simulate(seed: number, { rounds, crashesAt, plant = {} }: Scenario) {
  const below = seeded(seed)
  const workload = (seed % 3 === 2 ? capturedTable : retractStream)(seeded(~seed), 4 * rounds)
  const unsent = [...workload.messages]
  const network = new Network(seeded(seed ^ 0x5555))
  const disk = new SimulatedDisk(seeded(seed ^ 0x3333))
  const kit = await startTest(configOf(below, workload), { batchSize: 1 + below(6) })
  const crashEvery = 20 + below(150)
  const crashes = crashesAt ?? (() => below(crashEvery) === 0)
  let [isUp, isHealed] = [true, false]

  function crash() {
    const dir = kit.stateDir
    kit.crash()
    disk.cutPower(dir, kit.stateDir)
    isUp = false
  }
  const step = (name: string) => isUp && !isHealed && crashes(name) && crash()
  const whenUp = async () => {
    while (!isUp) {
      isUp = true
      await kit.restart()
    }
  }
  const misfortunes = [
    () => kit.advance(below(1500)),
    () => kit.advance(below(1500)),
    () => kit.advance(below(1500)),
    () => network.deliverLate(1 + below(3)),
    () => (kit.destination(below(2) ? 'marked' : 'unmarked').isDown = below(2) === 0),
    () => kit.restart(),
  ]

  try {
    disk.onStep = ({ action, path }) =>
      path.startsWith(kit.stateDir + sep) && step(`${action} ${basename(path).replace(/^[\da-f-]{8,}/, '')}`)
    network.onStep = () => step('request')
    network.faultEvery = 2 + below(6)
    network.connect(kit.destination('marked'), { hasMarks: true })
    network.connect(kit.destination('unmarked'), { hasMarks: false }, plant.inReplica)
    for (let left = rounds; left > 0; left--) {
      const messages = unsent.splice(
        0,
        left === 1 ? unsent.length : 1 + below(Math.ceil((2 * unsent.length) / left) + 1),
      )
      await kit.send(plant.inSource?.(messages) ?? messages)
      await whenUp()
      await misfortunes[below(misfortunes.length)]()
      await whenUp()
    }
    network.faultEvery = 0
    for (const replica of kit.destinations().values()) replica.isDown = false
    // Catching up after the outages has durable steps of its own, and so have a checkpoint and a start.
    await kit.advance('2s')
    await whenUp()
    await kit.restart()
    isHealed = true
    await whenUp()
    await kit.drain()
    network.deliverLate()
    plant.atEnd?.()
    deepStrictEqual(network.brokenPromises, [])
    await checkAgainstModel(kit, workload)
    await checkOutboxIsEmpty(kit)
  } finally {
    isHealed = true
    await kit.close().finally(() => disk.close())
  }
}
