#include "cli/report.h"

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "cli/line_diff.h"
#include "cli/terminal.h"
#include "cli/yaml_text.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "re2/re2.h"

namespace lockstep::cli {
namespace {

using apply::Outcome;
using apply::Result;
using naming::v1::Difference;

std::string Title(const Result& object) {
  return absl::StrCat(object.resource.kind, " ", object.key.ToString());
}

std::vector<std::string> Fields(const Result& object) {
  std::vector<std::string> paths;
  for (const Difference& difference : object.decision.differences()) {
    paths.push_back(difference.path());
  }
  return paths;
}

// What is wrong and what to do, or else any note.
std::string Message(const Result& object) {
  if (object.readiness && !object.readiness->ok()) {
    return absl::StrCat("not ready: ", object.readiness->message());
  }
  if (object.ok()) return object.decision.note();
  const std::string reason = ReasonOf(object.error);
  std::string message(object.error.message());
  if (reason == "ReplacementNeeded") {
    message +=
        "; to delete and re-create it, pass --allow-replace or annotate it with "
        "lockstep.dev/replace: allow";
  } else if (reason == "FieldConflict") {
    message += "; pass --force-conflicts to take over, or list the field in lockstep.dev/ignore";
  } else if (reason == "NotOwned" && absl::StrContains(message, "lockstep.dev/adopt")) {
    message += ", or pass --adopt";
  } else if (reason == apply::kStillDeleting) {
    message += "; run again to finish, or raise --timeout";
  }
  const bool in_manifest = absl::IsInvalidArgument(object.error) && !object.origin.empty();
  return in_manifest ? absl::StrCat(object.origin, ": ", message) : message;
}

Json DifferencesAsJson(const google::protobuf::RepeatedPtrField<Difference>& differences) {
  Json list = Json::array();
  for (const Difference& difference : differences) {
    Json& entry =
        list.emplace_back(Json{{"path", difference.path()},
                               {"pointer", difference.pointer()},
                               {"wanted", ParseJson(difference.wanted()).value_or(Json())},
                               {"live", ParseJson(difference.live()).value_or(Json())},
                               {"immutable", difference.immutable()}});
    if (!difference.writer().empty()) entry["writer"] = difference.writer();
    if (!difference.write_time().empty()) entry["writeTime"] = difference.write_time();
  }
  return list;
}

std::string_view Verdict(Outcome outcome) {
  switch (outcome) {
    case Outcome::kCreated:
      return "apply would create it";
    case Outcome::kUpdated:
      return "apply would update it";
    case Outcome::kReplaced:
      return "apply would delete and re-create it";
    case Outcome::kPruned:
      return "apply would prune it, once nothing uses it";
    case Outcome::kBlocked:
      return "apply would be blocked";
    case Outcome::kFailed:
      return "apply would fail";
    case Outcome::kUnchanged:
    case Outcome::kReleased:
      break;
  }
  return "apply would leave it";
}

class DiffPrinter {
 public:
  explicit DiffPrinter(bool colour) : paint_{colour} {}

  void Print(const Result& object) {
    if (object.outcome == Outcome::kUnchanged && object.decision.additions().empty()) return;
    const std::string message = Message(object);
    absl::StrAppend(&text_, text_.empty() ? "" : "\n", paint_(Style::kBold, Title(object)), ": ",
                    Verdict(object.outcome), message.empty() ? "" : ": ", message, "\n");
    for (const Difference& difference : object.decision.differences()) {
      absl::StrAppend(&text_, "  ", Printable(difference.path()),
                      difference.immutable() ? " (immutable)" : "");
      if (HasLines(difference.wanted()) || HasLines(difference.live())) {
        PrintLineDiff(difference);
      } else {
        PrintValues(difference);
      }
    }
    for (const Difference& addition : object.decision.additions()) {
      absl::StrAppend(&text_, "  ", addition.path(), " (not in the manifest)\n");
      PrintLine(Style::kRed, "live:   ", addition.live(), Writer(addition));
    }
  }

  const std::string& text() const { return text_; }

 private:
  static constexpr size_t kContext = 60;

  static std::string Writer(const Difference& difference) {
    if (difference.writer().empty() || difference.live().empty()) return "";
    return absl::StrCat("  (written by ", difference.writer(),
                        difference.write_time().empty() ? "" : " at ", difference.write_time(),
                        ")");
  }

  // Whether some string in this JSON has a line break before its end.
  static bool HasLines(std::string_view json) {
    static const LazyRE2 line_break = {R"([^\\](\\\\)*\\n[^"])"};
    return RE2::PartialMatch(json, *line_break);
  }

  static std::string TextOf(std::string_view json) {
    const Json value = ParseJson(json).value_or(Json());
    return value.is_string() ? AsString(value) : YamlText(value);
  }

  void PrintLineDiff(const Difference& difference) {
    absl::StrAppend(&text_, Writer(difference), "\n");
    for (const std::string& line :
         UnifiedDiff(TextOf(difference.live()), TextOf(difference.wanted()))) {
      absl::StrAppend(&text_, "    ", paint_.DiffLine(line), "\n");
    }
  }

  // Of long values, shows the part from just before they differ.
  void PrintValues(const Difference& difference) {
    const std::string& wanted = difference.wanted();
    const std::string& live = difference.live();
    text_ += '\n';
    if (wanted.empty() && live.empty()) return;
    const size_t same = std::ranges::mismatch(wanted, live).in1 - wanted.begin();
    size_t skip = same > 2 * kContext ? same - kContext : 0;
    while (skip > 0 && (wanted[skip] & 0xC0) == 0x80) --skip;
    const std::string cut = skip > 0 ? "..." : "";
    PrintLine(Style::kGreen, "wanted: ", cut + wanted.substr(skip), "");
    PrintLine(Style::kRed, "live:   ", cut + live.substr(skip), Writer(difference));
  }

  void PrintLine(Style style, std::string_view label, std::string_view value,
                 std::string_view after) {
    absl::StrAppend(&text_, "    ", label,
                    paint_(style, value.empty() ? "(absent)" : Abbreviate(value, 6 * kContext)),
                    after, "\n");
  }

  const Painter paint_;
  std::string text_;
};

}  // namespace

Json ReportAsJson(const apply::Report& report) {
  Json objects = Json::array();
  for (const Result& object : report.objects) {
    Json& entry = objects.emplace_back(Json{{"kind", object.resource.kind},
                                            {"namespace", object.key.ns},
                                            {"name", object.key.name},
                                            {"outcome", NameOf(object.outcome)},
                                            {"fields", Fields(object)}});
    const auto add = [&](const char* key, const Json& value) {
      if (!IsBlank(value)) entry[key] = value;
    };
    add("versionOf", object.version_of);
    if (object.readiness) entry["ready"] = object.readiness->ok();
    add("reason", ReasonOf(object.readiness.value_or(object.error)));
    add("message", Message(object));
    add("warning", object.warning);
    add("differences", DifferencesAsJson(object.decision.differences()));
    add("additions", DifferencesAsJson(object.decision.additions()));
  }
  return {{"changed", report.changed()}, {"objects", objects}};
}

std::string DescribeOutcomes(const apply::Report& report) {
  std::string text;
  for (const Result& object : report.objects) {
    absl::StrAppend(&text, Title(object), " ", NameOf(object.outcome));
    if (const std::vector<std::string> fields = Fields(object); object.ok() && !fields.empty()) {
      absl::StrAppend(&text, " (", ListSome(fields, 3), ")");
    }
    const std::string message = Message(object);
    absl::StrAppend(&text, message.empty() ? "" : ": ", message, "\n");
  }
  return text;
}

std::string DescribeDifferences(const apply::Report& report, bool colour) {
  DiffPrinter printer(colour);
  for (const Result& object : report.objects) printer.Print(object);
  return printer.text();
}

std::string DescribeWarnings(const apply::Report& report) {
  std::string text;
  for (const Result& object : report.objects) {
    if (object.warning.empty()) continue;
    absl::StrAppend(&text, "warning: ", Title(object), ": ", object.warning, "\n");
  }
  for (const std::string& held : report.held) {
    absl::StrAppend(&text, "warning: not pruned yet: ", held, "\n");
  }
  if (!report.collection.ok()) {
    absl::StrAppend(&text, "warning: old versions were kept: ", report.collection.message(), "\n");
  }
  return text;
}

}  // namespace lockstep::cli
