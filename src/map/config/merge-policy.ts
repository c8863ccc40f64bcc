export const MERGE_POLICIES = ['PassThrough', 'PutIfAbsent', 'HigherHits', 'LatestUpdate'] as const
export type MergePolicy = (typeof MERGE_POLICIES)[number]

/** Takes the short name, or any of the class names that Hazelcast has had for it. */
export function mergePolicyOf(name: string): MergePolicy | undefined {
  const short = name.replace(/^com\.hazelcast\.(map|spi)\.merge\./, '').replace(/(Map)?MergePolicy$/, '')
  return MERGE_POLICIES.find((policy) => policy === short)
}
