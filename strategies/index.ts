import { adaptive } from './adaptive.ts'
import type { Strategy } from './history.ts'

export const STRATEGY_NAMES = ['LEGACY', 'VALUE', 'MAP', 'ADAPTIVE'] as const
export type StrategyName = (typeof STRATEGY_NAMES)[number]

export interface StrategySettings {
  readonly type: StrategyName
  readonly high: number
  readonly low: number
}

export function strategyFor({ type, high, low }: StrategySettings): Strategy {
  switch (type) {
    case 'LEGACY':
      return (layouts) => layouts.legacy
    case 'VALUE':
      return (layouts) => layouts.value
    case 'MAP':
      return (layouts) => layouts.map
    case 'ADAPTIVE':
      return adaptive(high, low)
  }
}
