import { messageOf } from '../../src/support/errors.ts'
import type { Endpoint } from './endpoint.ts'
import type { Gateway } from './gateway.ts'

const SAMPLES = 5

export interface QuorumReport {
  readonly clusterId: string
  /** Those that vote; a learner does not. */
  readonly members: number
  readonly quorum: number
  /** For each endpoint, the median time of a read that a quorum confirms, or why it gave none. */
  readonly endpoints: readonly { readonly url: string; readonly latencyMs?: number; readonly failure?: string }[]
}

interface MemberList {
  readonly header: { readonly cluster_id: string }
  readonly members: readonly { readonly isLearner?: boolean }[]
}

/** Only reads, and only `key`, which need not exist. */
export async function measureQuorum(gateway: Gateway, key: string, signal: AbortSignal): Promise<QuorumReport> {
  const { answer } = await gateway.call<MemberList>('cluster/member/list', {}, signal)
  const members = answer.members.filter(({ isLearner }) => !isLearner).length
  const measure = async (endpoint: Endpoint): Promise<QuorumReport['endpoints'][number]> => {
    const timesMs: number[] = []
    try {
      while (timesMs.length < SAMPLES) {
        const startMs = performance.now()
        await gateway.ask(endpoint, 'kv/range', { key: Buffer.from(key).toString('base64') }, signal)
        timesMs.push(performance.now() - startMs)
      }
      return { url: endpoint.url, latencyMs: timesMs.sort((a, b) => a - b)[SAMPLES >> 1] }
    } catch (error) {
      return { url: endpoint.url, failure: messageOf(error) }
    }
  }
  const endpoints = await Promise.all(gateway.endpoints.map(measure))
  return { clusterId: answer.header.cluster_id, members, quorum: (members >> 1) + 1, endpoints }
}
