import type { Observer } from 'rxjs'
import { z } from 'zod'
import type { Destination } from '../../src/outbox/destination.ts'
import type { Delivery, DeliveryHandler } from './destination.ts'

function hasMethod(given: unknown, name: string): boolean {
  return typeof (given as Record<string, unknown> | null | undefined)?.[name] === 'function'
}

export const functionDestinationSchema = z.strictObject({
  type: z.literal('function').describe('In the library: calls a function with each batch'),
  write: z
    .custom<DeliveryHandler>(
      (given) => typeof given === 'function',
      'expected a function, which only the library can give',
    )
    .describe('The batch is delivered once it has returned or resolved'),
})

export const observerDestinationSchema = z.strictObject({
  type: z.literal('observer').describe('In the library: hands each batch to an RxJS observer'),
  observer: z
    .custom<Pick<Observer<Delivery>, 'next'>>(
      (given) => hasMethod(given, 'next'),
      'expected an observer, which only the library can give',
    )
    .describe('The batch is delivered once its next has returned'),
})

export const customDestinationSchema = z.strictObject({
  type: z.literal('custom').describe('In the library: a destination of your own'),
  destination: z
    .custom<Destination>(
      (given) => hasMethod(given, 'connect') && /^(exactly|at-least)-once$/.test((given as Destination).guarantee),
      'expected an object with connect and guarantee, which only the library can give',
    )
    .describe('What connects, writes and closes'),
})
