import { afterEach, expect, test, vi } from 'vitest'
import { Metronome } from '../../src/support/metronome.ts'

afterEach(() => void vi.useRealTimers())

test('all who wait wake at one beat, and no timer is left once nobody does', async () => {
  vi.useFakeTimers()
  const [staying, leaving] = [new AbortController(), new AbortController()]
  const woken: string[] = []
  const wait = (name: string) =>
    Metronome.every(100)
      .next(staying.signal)
      .then(() => woken.push(name))
  void wait('early')
  await vi.advanceTimersByTimeAsync(60)
  void wait('late')
  await vi.advanceTimersByTimeAsync(39)
  expect(woken).toEqual([])
  await vi.advanceTimersByTimeAsync(1)
  expect(woken).toEqual(['early', 'late'])

  const left = Metronome.every(100).next(leaving.signal)
  leaving.abort(new Error('gone'))
  await expect(left).rejects.toThrow('gone')
  expect(vi.getTimerCount()).toBe(0)
})
