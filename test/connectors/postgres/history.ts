import { once } from 'node:events'
import { type AddressInfo, connect, createServer, type Socket } from 'node:net'
import { onTestFinished } from 'vitest'
import type { Postgres } from '../../services/postgres.ts'

/** Makes a table of `id` and `v` whose every committed write a trigger notes, and gives a way to read those in order. */
export async function tableWithHistory(postgres: Postgres, table: string) {
  await postgres.query(`
    CREATE TABLE ${table} (id bigint PRIMARY KEY, v bigint);
    CREATE TABLE ${table}_history (n bigserial, op text, id int, v int);
    CREATE FUNCTION ${table}_note() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN
      INSERT INTO ${table}_history (op, id, v) VALUES (TG_OP, coalesce(NEW.id, OLD.id), NEW.v);
      RETURN NULL;
    END $$;
    CREATE TRIGGER note AFTER INSERT OR UPDATE OR DELETE ON ${table} FOR EACH ROW EXECUTE FUNCTION ${table}_note()`)
  return (): Promise<{ op: string; id: number; v: number | null }[]> =>
    postgres.query(`SELECT op, id, v FROM ${table}_history ORDER BY n`)
}

/** `answer` lets the server act on what was sent, and drops its answer. `silence` leaves the server's side open. */
export type Cut = 'request' | 'answer' | 'silence' | undefined

/** A relay to the server that cuts a connection where `decide` says, given what the client is sending. */
export async function cuttingRelay(postgres: Postgres, decide: (sent: Buffer) => Cut) {
  const sockets = new Set<Socket>()
  const relay = createServer((client) => {
    const server = connect(postgres.port, '127.0.0.1')
    let cut: Cut
    for (const socket of [client, server]) sockets.add(socket.setNoDelay().on('error', () => {}))
    client.on('close', () => cut === 'silence' || server.destroy())
    server.on('close', () => client.destroy())
    server.on('data', (chunk) => (cut === 'answer' ? client.destroy() : client.write(chunk)))
    client.on('data', (chunk) => {
      cut ??= decide(chunk)
      if (cut === 'request' || cut === 'silence') client.destroy()
      else server.write(chunk)
    })
  }).listen(0, '127.0.0.1')
  await once(relay, 'listening')
  onTestFinished(() => {
    relay.close()
    for (const socket of sockets) socket.destroy()
  })
  return postgres.url.replace(`:${postgres.port}`, `:${(relay.address() as AddressInfo).port}`)
}
