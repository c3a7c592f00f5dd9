// How to reach a server, shared by HTTP requests and raw sockets.
#pragma once

#include <string>

#include "lib/base/secret.h"

namespace lockstep::http {

struct TlsOptions {
  // The only authorities to trust. Empty: the system's.
  std::string ca_pem;
  // The name to ask for and verify, where it is not the host that is dialled.
  std::string server_name;
  std::string client_cert_pem;
  Secret client_key_pem;
  // Only for a kubeconfig that says insecure-skip-tls-verify.
  bool skip_verification = false;

  bool operator==(const TlsOptions&) const = default;
};

struct Route {
  TlsOptions tls;
  // Empty: connect directly. Proxy variables in the environment are never read here.
  std::string proxy_url;
  // Link-local addresses hold cloud metadata services. They are checked after name resolution.
  bool refuse_link_local = false;
};

// The reasons of transport errors. Without one of the first three, the request may have arrived.
inline constexpr const char* kUnreachable = "Unreachable";            // UNAVAILABLE
inline constexpr const char* kTlsFailed = "TLSFailed";                // UNAVAILABLE
inline constexpr const char* kInvalidAddress = "InvalidAddress";      // INVALID_ARGUMENT
inline constexpr const char* kConnectionLost = "ConnectionLost";      // UNAVAILABLE
inline constexpr const char* kTimedOut = "TimedOut";                  // DEADLINE_EXCEEDED
inline constexpr const char* kResponseTooLarge = "ResponseTooLarge";  // OUT_OF_RANGE

}  // namespace lockstep::http
