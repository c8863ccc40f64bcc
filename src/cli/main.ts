#!/usr/bin/env node
import { CommanderError } from 'commander'
import { hasCode, messageOf, UpsinkError } from '../support/errors.ts'
import { harmlessLines } from './harmless.ts'
import { createProgram } from './program.ts'

function exitCodeOf(error: unknown): number {
  // Commander has printed its own message.
  if (error instanceof CommanderError) return error.exitCode === 0 ? 0 : 2
  // Whoever reads the output, such as head, has all that it wants.
  if ((error as NodeJS.ErrnoException).code === 'EPIPE') return 0
  const isExpected = error instanceof UpsinkError || !(error instanceof Error) || 'syscall' in error
  process.stderr.write(`${harmlessLines(isExpected ? messageOf(error) : String(error.stack))}\n`)
  return hasCode(error, 'CONFIG') ? 2 : 1
}

// Each write reports its own failure.
process.stdout.on('error', () => undefined)
process.exit(
  await createProgram()
    .parseAsync()
    .then(() => process.exitCode, exitCodeOf),
)
