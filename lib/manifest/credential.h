// What a template sees of a broker credential.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "lib/base/json.h"

namespace lockstep::manifest {

// Whether `amqp` may have a member of this name for a credential's own use.
bool IsCredentialVariable(std::string_view name);

// Whether a template names `hosts` or `vhosts` of a credential. The Secret has no such keys, and a
// template that prints or loops over a whole credential must not come to render otherwise. So only
// the templates that name them get them.
bool NamesHostsOrVhosts(std::string_view text);

struct CredentialView {
  // The keys that have the password in them are left out unless this is set.
  bool secret = false;
  // Add `hosts`, a list of "host:port", and `vhosts`, with a uri and a transport_url for each.
  bool derived = false;
};

// `data` is that of the credential's Secret, and `vhosts` are those of its AMQPUser's spec.
Json CredentialVariables(const StringMap& data, const std::vector<std::string>& vhosts,
                         CredentialView view);

}  // namespace lockstep::manifest
