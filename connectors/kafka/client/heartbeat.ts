import type { Calls } from './calls.ts'
import { errorOfCode } from './errors.ts'
import type { Link } from './link.ts'

/** An idle service sends little else, and kafkajs's own encoding of it costs several times as much. */
export async function sendHeartbeat(link: Link, member: Calls['LeaveGroup'][0], generation: number): Promise<void> {
  await link.request({
    apiName: 'Heartbeat',
    apiKey: 12,
    apiVersion: 3,
    isFlexible: false,
    write(out) {
      out.string(member.groupId).int32(generation).string(member.memberId).string(member.groupInstanceId)
    },
    read(from) {
      const [clientSideThrottleTime, errorCode] = [from.int32(), from.int16()]
      if (errorCode !== 0) throw errorOfCode(errorCode, `Heartbeat for the group ${member.groupId}`)
      return { clientSideThrottleTime }
    },
  })
}
