// Puts an AMQPUser, its credentials and its server into the terms of the amqp service. No I/O.
#pragma once

#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "lib/view/resources.h"
#include "lockstep/amqp/v1/identities.pb.h"

namespace lockstep::preview {

// Annotations on a credential. They are stored in users' clusters, so none may change.
inline constexpr const char* kSerial = "lockstep.dev/serial";
inline constexpr const char* kIssuedAt = "lockstep.dev/issued-at";
inline constexpr const char* kIssuedFor = "lockstep.dev/issued-for";
inline constexpr const char* kRotatedFor = "lockstep.dev/rotated-for";
inline constexpr const char* kRights = "lockstep.dev/rights";
inline constexpr const char* kPasswordSource = "lockstep.dev/password-source";
inline constexpr const char* kSystemTrust = "lockstep.dev/system-trust";
inline constexpr const char* kServer = "lockstep.dev/server";

// Zero if it has none.
int SerialOf(const view::Config& credential);
// The AMQPServer that a credential is for, as "namespace/name". Empty in one from version 1.
std::string_view ServerMark(const view::Config& credential);

void DescribeCredential(const view::Config& secret, amqp::v1::Credential& credential);

amqp::v1::Identity::Fate FateOf(const view::AmqpUser& user);
// Fills in the identity's name, user, rights and requests.
void DescribeSpec(const view::AmqpUser& user, amqp::v1::Identity& identity);
// Fills in its durations. The error has the reason InvalidRotation.
absl::Status DescribeRotation(const api::amqp_user::Spec& spec, amqp::v1::Identity& identity);
// The key of the Secret that holds a supplied password.
std::string PasswordKey(const api::amqp_user::Spec& spec);

amqp::v1::Policy PolicyOf(const view::AmqpServer& server);

}  // namespace lockstep::preview
