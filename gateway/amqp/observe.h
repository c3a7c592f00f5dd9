// The first step of a reconcile: describes an AMQPUser as the amqp service needs it.
#pragma once

#include "gateway/amqp/user_work.h"
#include "gateway/core/runtime.h"

namespace lockstep::gateway::identities {

// What cannot be read or parsed becomes its input_error. Leaves out what only the reconcile knows:
// whether the namespace is terminating, whether it is held, and what the last reconcile remembered.
// It fills `identity` in place, so that all its parts share its arena.
void DescribeUser(Runtime& runtime, const UserWork& work, v1::Identity& identity);

// Only what a request with an `outage` needs, so it has no password. It does no I/O.
v1::Identity DescribeWithoutBroker(const UserWork& work);

// Ready, with a status that has seen its spec.
bool IsUpToDate(const view::AmqpUser& user);

}  // namespace lockstep::gateway::identities
