import { deepStrictEqual, equal, fail } from 'node:assert'
import { readdirSync } from 'node:fs'
import { join } from 'node:path'
import { isDeepStrictEqual } from 'node:util'
import type { DeliveredChange } from '../../src/index.ts'
import type { TestKit } from '../../src/testing/index.ts'
import type { Workload } from './workloads.ts'

/** Throws unless all that the service and its replicas hold, and have been through, is what the model says. */
export async function checkAgainstModel(kit: TestKit, model: Workload) {
  const checkRows = (name: string, rows: object[]) =>
    deepStrictEqual(rows, model.rows, `${name} differs from the model: ${JSON.stringify([rows, model.rows])}`)
  const shown: (object | undefined)[][] = model.shown?.map(() => []) ?? []
  for (const { op, data } of kit.changes()) {
    shown[data.id as number] ??= []
    shown[data.id as number].push(op === '-D' ? undefined : data)
  }
  if (model.shown)
    deepStrictEqual(shown, model.shown, `the emitted changes differ from the model's: ${JSON.stringify(shown)}`)
  checkRows('the table', await kit.table())
  if (kit.sink().fed.config) {
    const rows = []
    for await (const row of kit.sink().map.values('id >= 0')) rows.push({ ...row })
    checkRows('the map', rows)
  }
  equal((await kit.deadLetters()).length, model.badMessages, 'each bad message is one dead letter')
  for (const [name, replica] of kit.destinations()) {
    const changes = replica.changes()
    for (const id of new Set(changes.map(({ key }) => key.id as number))) {
      const own = changes.filter(({ key }) => key.id === id)
      const fault = faultOf(own, shown[id] ?? [])
      if (fault) fail(`the replica ${name} ${fault}: it had ${JSON.stringify(own)} of ${JSON.stringify(shown[id])}`)
    }
    checkRows(`the replica ${name}`, replica.rows())
  }
}

/** A replica may pass over rows, as changes are merged. But it must take a key's in order, once, and with no gap. */
function faultOf(changes: DeliveredChange[], shown: (object | undefined)[]) {
  if (changes.some((one, i) => isDeepStrictEqual(one, changes[i - 1]))) return 'had a change twice'
  let passed = 0
  for (const { row } of changes) {
    passed = 1 + shown.findIndex((one, i) => i >= passed && isDeepStrictEqual(one, row))
    if (passed === 0) return 'had changes out of order'
  }
  const hasGap = changes.some(({ previous }, i) => !isDeepStrictEqual(previous, changes[i - 1]?.row))
  return hasGap ? 'lost a change' : undefined
}

export async function checkOutboxIsEmpty(kit: TestKit) {
  // By then an idle outbox has saved its progress, and removed its spools.
  await kit.advance('2s')
  for (const [name, { backlog }] of Object.entries(kit.sink().status().destinations!)) {
    deepStrictEqual(backlog, { commits: 0, bytes: 0, isHoldingSource: false }, `${name} has ${JSON.stringify(backlog)}`)
    deepStrictEqual(readdirSync(join(kit.stateDir, 'orders', '0', 'outbox', name)), ['ledger.json'])
  }
}
