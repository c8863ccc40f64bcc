import { startKafka } from './kafka.ts'

/** Starts the broker that `sharedBrokers` gives, unless UPSINK_TEST_BROKERS already names some. */
export default async function setup(): Promise<(() => Promise<void>) | undefined> {
  if (process.env.UPSINK_TEST_BROKERS) return undefined
  const kafka = await startKafka()
  process.env.UPSINK_TEST_BROKERS = kafka.brokers.join(',')
  return () => kafka.close()
}
