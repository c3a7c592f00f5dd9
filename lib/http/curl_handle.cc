#include "lib/http/curl_handle.h"

#include <netinet/in.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"

namespace lockstep::http {
namespace {

// libcurl's built-in path points into the build environment, which installed programs lack.
const char* SystemCaFile() {
  static const char* const path = []() -> const char* {
    if (const char* configured = std::getenv("SSL_CERT_FILE")) return configured;
    for (const char* candidate : {"/etc/ssl/certs/ca-certificates.crt",
                                  "/etc/pki/tls/certs/ca-bundle.crt", "/etc/ssl/cert.pem"}) {
      if (access(candidate, R_OK) == 0) return candidate;
    }
    return nullptr;
  }();
  return path;
}

void SetBlob(CURL* easy, CURLoption option, const std::string& pem) {
  if (pem.empty()) return;
  curl_blob blob{const_cast<char*>(pem.data()), pem.size(), CURL_BLOB_COPY};
  curl_easy_setopt(easy, option, &blob);
}

std::string UrlPart(CURLU* url, CURLUPart part) {
  char* text = nullptr;
  if (curl_url_get(url, part, &text, 0) != CURLUE_OK) return "";
  std::string result = text;
  curl_free(text);
  return result;
}

absl::Status InvalidAddress(std::string_view why) {
  return WithReason(absl::InvalidArgumentError(why), kInvalidAddress);
}

}  // namespace

bool IsLinkLocal(const sockaddr& address) {
  const auto is_v4_link_local = [](const unsigned char* bytes) {
    return bytes[0] == 169 && bytes[1] == 254;
  };
  if (address.sa_family == AF_INET) {
    const in_addr& v4 = reinterpret_cast<const sockaddr_in&>(address).sin_addr;
    return is_v4_link_local(reinterpret_cast<const unsigned char*>(&v4));
  }
  if (address.sa_family != AF_INET6) return false;
  const in6_addr& v6 = reinterpret_cast<const sockaddr_in6&>(address).sin6_addr;
  return IN6_IS_ADDR_LINKLOCAL(&v6) ||
         (IN6_IS_ADDR_V4MAPPED(&v6) && is_v4_link_local(&v6.s6_addr[12]));
}

CurlHandle::CurlHandle() {
  [[maybe_unused]] static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  easy_ = curl_easy_init();
  multi_ = curl_multi_init();
}

CurlHandle::~CurlHandle() {
  curl_multi_remove_handle(multi_, easy_);
  curl_easy_cleanup(easy_);
  curl_multi_cleanup(multi_);
}

absl::Status CurlHandle::Prepare(const std::string& url, const Route& route,
                                 absl::Duration timeout) {
  curl_multi_remove_handle(multi_, easy_);
  curl_easy_reset(easy_);
  refused_link_local_ = false;
  RETURN_IF_ERROR(Aim(url, route.tls.server_name));
  UseTls(route.tls);
  curl_easy_setopt(easy_, CURLOPT_PROTOCOLS_STR, "http,https");
  curl_easy_setopt(easy_, CURLOPT_PATH_AS_IS, 1L);
  curl_easy_setopt(easy_, CURLOPT_PROXY, route.proxy_url.c_str());
  curl_easy_setopt(easy_, CURLOPT_NOSIGNAL, 1L);
  // The smallest allowed. Most bodies fit, and each idle connection keeps two such buffers.
  curl_easy_setopt(easy_, CURLOPT_UPLOAD_BUFFERSIZE, 16L << 10);
  // Zero would mean no limit.
  curl_easy_setopt(easy_, CURLOPT_TIMEOUT_MS,
                   std::max<int64_t>(1, absl::ToInt64Milliseconds(timeout)));
  curl_easy_setopt(easy_, CURLOPT_CONNECTTIMEOUT, 10L);
  // libcurl has no watchdog for HTTP/2, so use HTTP/1.1 and let TCP notice a dead peer.
  curl_easy_setopt(easy_, CURLOPT_HTTP_VERSION, CURL_HTTP_VERSION_1_1);
  curl_easy_setopt(easy_, CURLOPT_TCP_KEEPALIVE, 1L);
  curl_easy_setopt(easy_, CURLOPT_TCP_KEEPIDLE, 30L);
  curl_easy_setopt(easy_, CURLOPT_TCP_KEEPINTVL, 5L);
  if (route.refuse_link_local) {
    curl_easy_setopt(easy_, CURLOPT_OPENSOCKETFUNCTION, &OpenSocket);
    curl_easy_setopt(easy_, CURLOPT_OPENSOCKETDATA, this);
  }
  return absl::OkStatus();
}

// libcurl verifies the URL's host, so another server name goes into the URL and the real host is
// dialled in its place.
absl::Status CurlHandle::Aim(const std::string& url, const std::string& server_name) {
  if (!url.starts_with("http://") && !url.starts_with("https://")) {
    return InvalidAddress("the URL must start with http:// or https://");
  }
  if (server_name.empty() || url.starts_with("http://")) {
    curl_easy_setopt(easy_, CURLOPT_URL, url.c_str());
    return absl::OkStatus();
  }
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parts(curl_url(), &curl_url_cleanup);
  if (curl_url_set(parts.get(), CURLUPART_URL, url.c_str(), CURLU_PATH_AS_IS) != CURLUE_OK) {
    return InvalidAddress("the URL is malformed");
  }
  const std::string dialled = absl::StrCat("::", UrlPart(parts.get(), CURLUPART_HOST), ":");
  if (curl_url_set(parts.get(), CURLUPART_HOST, server_name.c_str(), 0) != CURLUE_OK) {
    return InvalidAddress("the TLS server name is not a host name");
  }
  connect_to_.reset(curl_slist_append(nullptr, dialled.c_str()));
  curl_easy_setopt(easy_, CURLOPT_CONNECT_TO, connect_to_.get());
  curl_easy_setopt(easy_, CURLOPT_URL, UrlPart(parts.get(), CURLUPART_URL).c_str());
  return absl::OkStatus();
}

void CurlHandle::UseTls(const TlsOptions& tls) {
  curl_easy_setopt(easy_, CURLOPT_CAPATH, nullptr);
  if (!tls.ca_pem.empty()) {
    SetBlob(easy_, CURLOPT_CAINFO_BLOB, tls.ca_pem);
  } else if (SystemCaFile() != nullptr) {
    curl_easy_setopt(easy_, CURLOPT_CAINFO, SystemCaFile());
  }
  SetBlob(easy_, CURLOPT_SSLCERT_BLOB, tls.client_cert_pem);
  SetBlob(easy_, CURLOPT_SSLKEY_BLOB, tls.client_key_pem.Reveal());
  if (tls.skip_verification) {
    curl_easy_setopt(easy_, CURLOPT_SSL_VERIFYPEER, 0L);
    curl_easy_setopt(easy_, CURLOPT_SSL_VERIFYHOST, 0L);
  }
}

curl_socket_t CurlHandle::OpenSocket(void* self, curlsocktype /*purpose*/, curl_sockaddr* address) {
  if (IsLinkLocal(address->addr)) {
    static_cast<CurlHandle*>(self)->refused_link_local_ = true;
    return CURL_SOCKET_BAD;
  }
  return socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
}

absl::Status CurlHandle::Perform(std::stop_token stop) {
  const std::stop_callback wake(stop, [this] { curl_multi_wakeup(multi_); });
  curl_multi_add_handle(multi_, easy_);
  for (int running = 1; !stop.stop_requested();) {
    if (const CURLMcode code = curl_multi_perform(multi_, &running); code != CURLM_OK) {
      return absl::InternalError(curl_multi_strerror(code));
    }
    if (running == 0) {
      int left = 0;
      return ToStatus(curl_multi_info_read(multi_, &left)->data.result);
    }
    curl_multi_poll(multi_, nullptr, 0, 60'000, nullptr);
  }
  curl_multi_remove_handle(multi_, easy_);
  return absl::CancelledError("the request was cancelled");
}

absl::Status CurlHandle::ToStatus(CURLcode code) const {
  if (code == CURLE_OK) return absl::OkStatus();
  if (refused_link_local_) return InvalidAddress("link-local addresses are refused");
  // libcurl's detailed messages can quote a reply, and vary from one try to the next.
  const std::string_view message = curl_easy_strerror(code);
  switch (code) {
    case CURLE_URL_MALFORMAT:
      return InvalidAddress(message);
    // Aim() has checked the scheme, so this is about the answer.
    case CURLE_UNSUPPORTED_PROTOCOL:
      return InvalidAddress("the answer is not HTTP; check the port, and whether it needs https");
    case CURLE_COULDNT_RESOLVE_HOST:
    case CURLE_COULDNT_RESOLVE_PROXY:
    case CURLE_COULDNT_CONNECT:
      return WithReason(absl::UnavailableError(message), kUnreachable);
    case CURLE_SSL_CONNECT_ERROR:
      return WithReason(
          absl::UnavailableError("the TLS handshake failed; check that this port speaks TLS"),
          kTlsFailed);
    case CURLE_SSL_CERTPROBLEM:
    case CURLE_SSL_CACERT_BADFILE:
    case CURLE_PEER_FAILED_VERIFICATION:
      return WithReason(absl::UnavailableError(message), kTlsFailed);
    case CURLE_OPERATION_TIMEDOUT:
      return WithReason(absl::DeadlineExceededError(message), kTimedOut);
    case CURLE_ABORTED_BY_CALLBACK:
      return WithReason(absl::UnavailableError("the connection broke before the reply"),
                        kConnectionLost);
    default:
      return WithReason(absl::UnavailableError(message), kConnectionLost);
  }
}

}  // namespace lockstep::http
