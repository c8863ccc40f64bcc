import { type ErrorCode, UpsinkError } from '../../../src/support/errors.ts'
import { kafkajs } from './kafkajs.ts'

/** The protocol's error codes that call for more than another try. */
export const CODE = {
  OFFSET_OUT_OF_RANGE: 1,
  UNKNOWN_TOPIC_OR_PARTITION: 3,
  LEADER_NOT_AVAILABLE: 5,
  NOT_LEADER_OR_FOLLOWER: 6,
  MESSAGE_TOO_LARGE: 10,
  COORDINATOR_LOAD_IN_PROGRESS: 14,
  COORDINATOR_NOT_AVAILABLE: 15,
  NOT_COORDINATOR: 16,
  RECORD_LIST_TOO_LARGE: 18,
  ILLEGAL_GENERATION: 22,
  INCONSISTENT_GROUP_PROTOCOL: 23,
  UNKNOWN_MEMBER_ID: 25,
  REBALANCE_IN_PROGRESS: 27,
  TOPIC_ALREADY_EXISTS: 36,
  INVALID_REPLICATION_FACTOR: 38,
  CONCURRENT_TRANSACTIONS: 51,
  NON_EMPTY_GROUP: 68,
  GROUP_ID_NOT_FOUND: 69,
  FENCED_INSTANCE_ID: 82,
  INVALID_RECORD: 87,
} as const

/** A broker will not take this record, however often it is sent. */
export const RECORD_REFUSED = [CODE.MESSAGE_TOO_LARGE, CODE.RECORD_LIST_TOO_LARGE, CODE.INVALID_RECORD]

const NEEDS_ACL = 'Grant the ACLs that docs/kafka.md lists'

/** The codes that no retry mends, each with what does. */
const MENDED_BY: Record<number, string> = {
  17: 'Use another name for the topic',
  24: 'Use another name for the group',
  26: "Keep the session, of 10s to 30s or cluster.session-timeout, within the brokers' group.min.session.timeout.ms and group.max.session.timeout.ms",
  29: NEEDS_ACL,
  30: NEEDS_ACL,
  31: NEEDS_ACL,
  37: "Change the destination's partitions",
  40: "Change the destination's topic-config",
  44: 'Create the topic yourself, as the policy allows',
  50: "Set transaction-timeout within the brokers' transaction.max.timeout.ms",
  53: NEEDS_ACL,
  73: "Set the brokers' delete.topic.enable, or delete the topic yourself",
  76: 'Use another compression',
}

const NEWER_THAN_KAFKAJS: Record<number, string> = {
  89: 'THROTTLING_QUOTA_EXCEEDED',
  90: 'PRODUCER_FENCED',
  100: 'UNKNOWN_TOPIC_ID',
  103: 'INCONSISTENT_TOPIC_ID',
}

/** A failure that trying again cannot mend. All others count as outages. */
export class Refusal extends Error {}

/** A broker's answer that a request failed. */
export class BrokerError extends Error {
  readonly code: number

  constructor(code: number, message: string) {
    super(message)
    this.code = code
  }
}

/** `subject` names the request, as in "Fetch of orders:3". */
export function errorOfCode(code: number, subject: string, detail?: string | null): Error {
  const name = kafkajs().errorCodes.find((known) => known.code === code)?.type ?? NEWER_THAN_KAFKAJS[code]
  const message = `Kafka answered ${subject} with ${name ?? `error ${code}`}${detail ? ` (${detail})` : ''}`
  return code in MENDED_BY ? new Refusal(`${message}. ${MENDED_BY[code]}.`) : new BrokerError(code, message)
}

export function isBrokerError(error: unknown, ...codes: number[]): error is BrokerError {
  return error instanceof BrokerError && codes.includes(error.code)
}

/** Gives a refusal the code that stops its source or destination, and leaves any other error as it is. */
export function withCode(error: unknown, code: ErrorCode): unknown {
  return error instanceof Refusal ? new UpsinkError(code, error.message) : error
}
