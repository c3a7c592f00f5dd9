// Structured logs on standard error. Thread-safe.
//
//   log::Info("created pod", {{"pod", name}, {"node", node}});
//
// Messages are constant, and what varies goes in fields. Never log a whole proto, manifest or HTTP
// body: each may hold a secret.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "absl/status/status.h"
#include "absl/strings/str_cat.h"

namespace lockstep::log {

struct Field {
  Field(std::string_view key, const absl::AlphaNum& value) : key(key), value(value.Piece()) {}
  std::string_view key;
  std::string value;
};
using Fields = std::initializer_list<Field>;

// `level` is debug, info, warning or error; `format` is json or text. Call it before any thread
// starts. Until then, logs are text at level info.
absl::Status Configure(std::string_view level, std::string_view format);

void Debug(std::string_view message, Fields fields = {});
void Info(std::string_view message, Fields fields = {});
void Warning(std::string_view message, Fields fields = {});
void Error(std::string_view message, Fields fields = {});

// While it lives, this thread's log lines and RPCs carry `id`.
class ScopedRequestId {
 public:
  explicit ScopedRequestId(std::string id);
  ~ScopedRequestId();
  ScopedRequestId(const ScopedRequestId&) = delete;
  ScopedRequestId& operator=(const ScopedRequestId&) = delete;

 private:
  std::string outer_;
};

// Empty outside any ScopedRequestId.
const std::string& RequestId();

}  // namespace lockstep::log
