#include "tests/e2e/harness/journal.h"

#include "absl/strings/match.h"
#include "absl/strings/str_split.h"
#include "tests/e2e/harness/sandbox.h"

namespace lockstep::e2e {
namespace {

// A line that was half written at the mark, or is now, does not parse and is left out.
std::vector<Json> ReadLines(const std::string& path, size_t offset) {
  std::vector<Json> entries;
  for (const std::string_view line : absl::StrSplit(ReadText(path, offset), '\n')) {
    if (absl::StatusOr<Json> entry = ParseJson(line); entry.ok()) {
      entries.push_back(*std::move(entry));
    }
  }
  return entries;
}

bool Matters(const Write& write) {
  return !write.dry_run && write.resource != "leases" && !write.resource.ends_with("reviews");
}

}  // namespace

std::ostream& operator<<(std::ostream& stream, const Write& write) {
  return stream << write.verb << " " << write.resource << " " << write.name_space << "/"
                << write.name << (write.dry_run ? " (dry run)" : "") << " -> " << write.code;
}

std::ostream& operator<<(std::ostream& stream, const Login& login) {
  return stream << login.event << " " << login.user << " from " << login.pod << " " << login.detail;
}

Mark::Mark() {
  const Json state = Sandbox::Get().State();
  audit_log_ = StringAt(state, "audit_log");
  login_journal_ = StringAt(state, "login_journal");
  gateway_user_ = StringAt(state, "gateway_user");
  audit_offset_ = std::filesystem::file_size(audit_log_);
  login_offset_ = std::filesystem::file_size(login_journal_);
}

std::vector<Write> Mark::AllWrites() const {
  std::vector<Write> writes;
  for (const Json& event : ReadLines(audit_log_, audit_offset_)) {
    const Json& object = At(event, "objectRef");
    const std::string& subresource = StringAt(object, "subresource");
    writes.push_back({
        .verb = StringAt(event, "verb"),
        .resource = StringAt(object, "resource") + (subresource.empty() ? "" : "/" + subresource),
        .name_space = StringAt(object, "namespace"),
        .name = StringAt(object, "name"),
        .user = StringAt(event, "user", "username"),
        .impersonated = StringAt(event, "impersonatedUser", "username"),
        .user_agent = StringAt(event, "userAgent"),
        .code = static_cast<int>(IntAt(event, "responseStatus", "code").value_or(0)),
        .dry_run = absl::StrContains(StringAt(event, "requestURI"), "dryRun=All"),
    });
  }
  return writes;
}

std::vector<Write> Mark::GatewayWrites() const {
  std::vector<Write> writes = AllWrites();
  std::erase_if(writes,
                [&](const Write& write) { return write.user != gateway_user_ || !Matters(write); });
  return writes;
}

std::vector<Write> Mark::WritesByAgent(std::string_view user_agent_prefix) const {
  std::vector<Write> writes = AllWrites();
  std::erase_if(writes, [&](const Write& write) {
    return !write.user_agent.starts_with(user_agent_prefix) || !Matters(write);
  });
  return writes;
}

std::vector<Login> Mark::Logins(std::string_view event) const {
  std::vector<Login> logins;
  for (const Json& entry : ReadLines(login_journal_, login_offset_)) {
    if (!event.empty() && StringAt(entry, "event") != event) continue;
    logins.push_back({
        .event = StringAt(entry, "event"),
        .name_space = StringAt(entry, "namespace"),
        .pod = StringAt(entry, "pod"),
        .node = StringAt(entry, "node"),
        .user = StringAt(entry, "user"),
        .detail = StringAt(entry, "detail"),
    });
  }
  return logins;
}

}  // namespace lockstep::e2e
