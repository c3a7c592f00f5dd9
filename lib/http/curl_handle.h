#pragma once

#include <curl/curl.h>

#include <memory>
#include <stop_token>
#include <string>

#include "absl/status/status.h"
#include "absl/time/time.h"
#include "lib/http/endpoint.h"

namespace lockstep::http {

// What Route::refuse_link_local refuses.
bool IsLinkLocal(const sockaddr& address);

using CurlList = std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)>;

// One libcurl transfer at a time, with the connections that it keeps alive between them.
// Not thread-safe.
class CurlHandle {
 public:
  CurlHandle();
  ~CurlHandle();
  CurlHandle(const CurlHandle&) = delete;
  CurlHandle& operator=(const CurlHandle&) = delete;

  // Drops all earlier options and aims at an http or https URL.
  absl::Status Prepare(const std::string& url, const Route& route, absl::Duration timeout);

  // For further options, between Prepare() and Perform().
  CURL* get() { return easy_; }

  // Runs the transfer. Errors have the reasons in endpoint.h, or are CANCELLED. After a transfer
  // with CURLOPT_CONNECT_ONLY, the socket stays open until the next Prepare().
  absl::Status Perform(std::stop_token stop);

 private:
  static curl_socket_t OpenSocket(void* self, curlsocktype purpose, curl_sockaddr* address);
  absl::Status Aim(const std::string& url, const std::string& server_name);
  void UseTls(const TlsOptions& tls);
  absl::Status ToStatus(CURLcode code) const;

  CURL* easy_;
  CURLM* multi_;
  CurlList connect_to_{nullptr, &curl_slist_free_all};
  bool refused_link_local_ = false;
};

}  // namespace lockstep::http
