import { readFileSync, writeFileSync } from 'node:fs'
import { json } from 'node:stream/consumers'
import { expect, onTestFinished, test } from 'vitest'
import { Caller } from '../../src/server/caller.ts'
import { change } from '../support/memory-source.ts'
import { certify } from './certificates.ts'
import { serving, TOKEN } from './serving.ts'

async function ask(url: string, tls: any, token = TOKEN) {
  const caller = await Caller.create({ token, tls })
  onTestFinished(() => caller.close())
  return json(await caller.call(url, { path: '/sinks/orders/rows/1' }))
}

test('a command reaches its own service over TLS, whatever name and authority the certificate has', async () => {
  const { files } = certify('upsink.test', certify('authority'), 'key password')
  for (const path of Object.values(files))
    writeFileSync(path, `\uFEFF${readFileSync(path, 'utf8').replaceAll('\n', '\r\n')}`)
  const tls = { ...files, 'key-password': 'key password' }
  const { url, upsink } = await serving([change('+I', { id: 1 })], { server: { token: TOKEN, tls } })
  expect(url).toMatch(/^https:/)
  expect((await upsink('get', 'orders', '1', '--json')).rows()).toEqual([{ id: 1 }])
  await expect(fetch(`${url.replace('https', 'http')}/health`)).rejects.toThrow()
})

test('another instance needs the authority, the name and the token', async () => {
  const authority = certify('authority')
  const { url } = await serving([change('+I', { id: 1 })], {
    server: { token: TOKEN, tls: certify('upsink.test', authority).files },
  })
  const tls = {
    ...certify('other.test', authority).files,
    'ca-file': authority.files['cert-file'],
    'server-name': 'upsink.test',
  }
  expect(await ask(url, tls)).toEqual({ id: 1 })
  await expect(ask(url, { ...tls, 'ca-file': undefined })).rejects.toThrow(/No service answers.*certificate/)
  await expect(ask(url, { ...tls, 'server-name': undefined })).rejects.toThrow(/No service answers.*altnames/)
  await expect(ask(url, tls, 'not-the-right-token')).rejects.toMatchObject({ status: 401 })
})

test('files that cannot serve are refused by their setting, and no key is repeated', async () => {
  const [{ files }, locked] = [certify('a.test'), certify('b.test', undefined, 'key password').files]
  const key = readFileSync(files['key-file'], 'utf8')
  for (const [tls, cause] of [
    [{ ...files, 'cert-file': 'missing.pem' }, 'cert-file cannot be read'],
    [{ ...files, 'cert-file': files['key-file'] }, 'cert-file holds no certificate'],
    [{ ...files, 'key-file': key }, "key-file must be a file's path"],
    [{ ...files, 'key-file': certify('c.test').files['key-file'] }, 'the key is that of the certificate'],
    [locked, 'key-password'],
  ] as const) {
    const error = await serving([], { server: { tls } }).catch((error) => error)
    expect(error).toMatchObject({ code: 'CONFIG', message: expect.stringContaining(cause) })
    expect(error.message).not.toContain(key.split('\n')[1])
  }
})
