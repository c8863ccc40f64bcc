/** A subscriber that hears nothing for a few of these knows that its connection is dead. */
export const HEARTBEAT_MS = 5000
