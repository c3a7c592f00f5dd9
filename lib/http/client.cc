#include "lib/http/client.h"

#include <algorithm>

#include "absl/strings/str_cat.h"
#include "lib/base/status.h"
#include "lib/http/curl_handle.h"

namespace lockstep::http {
namespace {

int StatusCode(CURL* easy) {
  long code = 0;
  curl_easy_getinfo(easy, CURLINFO_RESPONSE_CODE, &code);
  return static_cast<int>(code);
}

// Collects a body for libcurl.
struct Receiver {
  static size_t Write(char* data, size_t /*size*/, size_t count, void* self) {
    return static_cast<Receiver*>(self)->Accept({data, count}) ? count : CURL_WRITEFUNC_ERROR;
  }

  bool Accept(std::string_view chunk) {
    if (request.on_body && StatusCode(easy) == 200) {
      ended_by_caller = !request.on_body(chunk);
      return !ended_by_caller;
    }
    too_large = body.size() + chunk.size() > request.max_response_bytes;
    if (!too_large) body += chunk;
    return !too_large;
  }

  const Request& request;
  CURL* easy;
  std::string body;
  bool too_large = false;
  bool ended_by_caller = false;
};

// When a kept-alive connection breaks before the reply, libcurl sends the request again by itself.
// The first may have landed, so for a write that has to be the caller's choice.
int RefuseSecondSend(void* sends, char* /*ip*/, char* /*local_ip*/, int /*port*/,
                     int /*local_port*/) {
  return ++*static_cast<int*>(sends) == 1 ? CURL_PREREQFUNC_OK : CURL_PREREQFUNC_ABORT;
}

absl::StatusOr<CurlList> HeaderList(const Request& request) {
  // An empty Expect saves the round trip that libcurl spends on large bodies.
  CurlList list(curl_slist_append(nullptr, "Expect:"), &curl_slist_free_all);
  for (const auto& [name, value] : request.headers) {
    const std::string line = absl::StrCat(name, ": ", value);
    if (line.find_first_of(std::string_view("\r\n\0", 3)) != std::string::npos) {
      return absl::InvalidArgumentError(absl::StrCat("header ", name, " holds a line break"));
    }
    curl_slist_append(list.get(), line.c_str());
  }
  return list;
}

absl::StatusOr<Response> Exchange(CurlHandle& handle, const Route& route, const Request& request) {
  ASSIGN_OR_RETURN(const CurlList headers, HeaderList(request));
  RETURN_IF_ERROR(handle.Prepare(request.url, route, request.timeout));
  CURL* const easy = handle.get();
  Receiver receiver{.request = request, .easy = easy};
  curl_easy_setopt(easy, CURLOPT_CUSTOMREQUEST, request.method.c_str());
  curl_easy_setopt(easy, CURLOPT_HTTPHEADER, headers.get());
  curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, &Receiver::Write);
  curl_easy_setopt(easy, CURLOPT_WRITEDATA, &receiver);
  int sends = 0;
  if (request.method != "GET") {
    curl_easy_setopt(easy, CURLOPT_PREREQFUNCTION, &RefuseSecondSend);
    curl_easy_setopt(easy, CURLOPT_PREREQDATA, &sends);
  }
  if (!request.body.empty()) {
    curl_easy_setopt(easy, CURLOPT_POSTFIELDSIZE_LARGE,
                     static_cast<curl_off_t>(request.body.size()));
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, request.body.data());
  }
  absl::Status status = handle.Perform(request.stop);
  if (receiver.too_large) {
    return WithReason(absl::OutOfRangeError(absl::StrCat("the reply is larger than ",
                                                         request.max_response_bytes, " bytes")),
                      kResponseTooLarge);
  }
  if (!status.ok() && !receiver.ended_by_caller) return status;

  Response response{.status = StatusCode(easy), .body = std::move(receiver.body)};
  curl_off_t seconds = 0;
  curl_easy_getinfo(easy, CURLINFO_RETRY_AFTER, &seconds);
  if (seconds > 0) response.retry_after = absl::Seconds(seconds);
  return response;
}

}  // namespace

Client::Client(absl::Clock& clock) : clock_(clock) {}
Client::~Client() = default;

absl::StatusOr<Response> Client::Send(const Route& route, const Request& request) {
  std::unique_ptr<CurlHandle> handle = Borrow();
  absl::StatusOr<Response> response = Exchange(*handle, route, request);
  CloseIdle();
  const absl::MutexLock lock(mu_);
  idle_.push_back({std::move(handle), clock_.TimeNow()});
  return response;
}

std::unique_ptr<CurlHandle> Client::Borrow() {
  const absl::MutexLock lock(mu_);
  if (idle_.empty()) return std::make_unique<CurlHandle>();
  std::unique_ptr<CurlHandle> handle = std::move(idle_.back().handle);
  idle_.pop_back();
  return handle;
}

void Client::CloseIdle() {
  // Closing them is I/O, so it comes after the lock is released.
  std::vector<Idle> expired;
  const absl::MutexLock lock(mu_);
  const auto first_kept =
      std::ranges::lower_bound(idle_, clock_.TimeNow() - kIdleFor, {}, &Idle::since);
  std::move(idle_.begin(), first_kept, std::back_inserter(expired));
  idle_.erase(idle_.begin(), first_kept);
}

}  // namespace lockstep::http
