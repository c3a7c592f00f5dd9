#include "lib/base/log.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include <utility>

#include "lib/base/json.h"

namespace lockstep::log {
namespace {

constexpr const char* kTextPattern = "%Y-%m-%dT%H:%M:%S.%eZ %l %v";
constexpr const char* kJsonPattern = R"({"time":"%Y-%m-%dT%H:%M:%S.%eZ","level":"%l",%v})";

struct Output {
  Output() { logger.set_pattern(kTextPattern, spdlog::pattern_time_type::utc); }
  spdlog::logger logger{"lockstep", std::make_shared<spdlog::sinks::stderr_sink_mt>()};
  bool json = false;
};

Output& TheOutput() {
  static auto* const output = new Output;
  return *output;
}

thread_local std::string request_id;

void Write(spdlog::level::level_enum level, std::string_view message, Fields fields) {
  Output& output = TheOutput();
  if (!output.logger.should_log(level)) return;
  std::string line =
      output.json ? absl::StrCat(R"("message":)", DumpJson(message)) : std::string(message);
  // Values are quoted in both formats, so that no user's text can forge a line or a field.
  const auto append = [&](std::string_view key, std::string_view value) {
    if (output.json) {
      absl::StrAppend(&line, ",\"", key, "\":", DumpJson(value));
    } else {
      absl::StrAppend(&line, " ", key, "=", DumpJson(value));
    }
  };
  for (const Field& field : fields) append(field.key, field.value);
  if (!request_id.empty()) append("request_id", request_id);
  output.logger.log(level, spdlog::string_view_t(line));
}

}  // namespace

absl::Status Configure(std::string_view level, std::string_view format) {
  if (level != "debug" && level != "info" && level != "warning" && level != "error") {
    return absl::InvalidArgumentError("--log-level must be debug, info, warning or error");
  }
  if (format != "json" && format != "text") {
    return absl::InvalidArgumentError("--log-format must be json or text");
  }
  Output& output = TheOutput();
  output.json = format == "json";
  output.logger.set_level(spdlog::level::from_str(std::string(level)));
  output.logger.set_pattern(output.json ? kJsonPattern : kTextPattern,
                            spdlog::pattern_time_type::utc);
  return absl::OkStatus();
}

void Debug(std::string_view message, Fields fields) {
  Write(spdlog::level::debug, message, fields);
}
void Info(std::string_view message, Fields fields) { Write(spdlog::level::info, message, fields); }
void Warning(std::string_view message, Fields fields) {
  Write(spdlog::level::warn, message, fields);
}
void Error(std::string_view message, Fields fields) { Write(spdlog::level::err, message, fields); }

ScopedRequestId::ScopedRequestId(std::string id)
    : outer_(std::exchange(request_id, std::move(id))) {}

ScopedRequestId::~ScopedRequestId() { request_id = std::move(outer_); }

const std::string& RequestId() { return request_id; }

}  // namespace lockstep::log
