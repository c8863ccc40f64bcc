import { describeWritableMap } from '../conformance.ts'
import { openMap } from './harness.ts'

describeWritableMap('the embedded map', (options) => openMap(options))
describeWritableMap('the embedded map on disk', (options) => openMap({ 'hot-restart': { enabled: true }, ...options }))
