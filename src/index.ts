import { type Config, checkConfig, describeProblem } from './config/schema.ts'
import { Service, type StartOptions } from './service/service.ts'
import { UpsinkError } from './support/errors.ts'

export {
  type CustomChange,
  type CustomMessage,
  type FormatDefinition,
  registerFormat,
} from '../connectors/formats/index.ts'
export type { DeliveredChange, Delivery } from '../connectors/function/destination.ts'
export type { ColumnType, TableShape } from './changelog/columns.ts'
export { keyJson } from './changelog/key.ts'
export type { NetChange } from './changelog/net-changes.ts'
export { ExactNumber, type RowObject, stringifyValue, type Value } from './changelog/values.ts'
export * from './coordination/index.ts'
export type { MapOptions } from './map/config/schema.ts'
export type { FedMap } from './map/fed/fed-map.ts'
export type * from './map/map.ts'
export type { Extractor } from './map/query/attribute.ts'
export { parseWhere } from './map/query/parse.ts'
export { type Predicate, Predicates, type Where } from './map/query/predicate.ts'
export { printWhere } from './map/query/print.ts'
export type { StandaloneMapStatus } from './map/standalone/kept-map.ts'
export type { StandaloneMap } from './map/standalone/standalone-map.ts'
export type { MapLoader, MapStore } from './map/standalone/store/map-store.ts'
export type { WanEvent, WanFilter } from './map/standalone/wan/filters.ts'
export type { EvictionComparator } from './map/store/settings.ts'
export type { RowChange, RowOperator } from './normalize/user-stages.ts'
export type { Batch, Connection, Destination, HeldRow, Writer } from './outbox/destination.ts'
export { RetryLater, Unreachable } from './outbox/destination.ts'
export type { DestinationStatus, Difference } from './outbox/outbox.ts'
export type { DeadLetter } from './pipeline/dead-letters.ts'
export type { Time } from './reading/time-argument.ts'
export { HistoryExpiredError } from './segments/errors.ts'
export type { Explanation, LiveRow, UnmatchedRetraction } from './service/explain.ts'
export type { Key, KeyValue } from './service/key-values.ts'
export type {
  DiffOptions,
  KeyRange,
  RowDifference,
  ScanOptions,
  Sink,
  SinkStatus,
  TableChange,
} from './service/sink.ts'
export { type ErrorCode, UpsinkError } from './support/errors.ts'
export type { Config, Service, StartOptions }

/** Starts the sinks of a config, which has the keys of upsink.yaml. It resolves once their state is open. */
export async function start<Given extends Config>(
  config: Given,
  options: StartOptions = {},
): Promise<Service<Given['sinks']>> {
  const result = checkConfig(config)
  if ('problems' in result) throw new UpsinkError('CONFIG', result.problems.map(describeProblem).join('\n'))
  return Service.start(result.config, options)
}
