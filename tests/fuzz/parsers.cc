// The parsers, each with what must hold for any input.

#include <sys/mman.h>

#include <fstream>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "google/protobuf/io/zero_copy_stream_impl_lite.h"
#include "lib/base/json.h"
#include "lib/base/json_reader.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/jinja/template.h"
#include "lib/kube/kubeconfig.h"
#include "lib/kube/no_proxy.h"
#include "lib/kube/watch.h"
#include "lib/manifest/digest.h"
#include "lib/manifest/references.h"
#include "lib/manifest/selector.h"
#include "lib/manifest/yaml.h"
#include "lib/rpc/weight.h"
#include "lockstep/amqp/v1/identities.pb.h"
#include "services/amqp/handshake.h"
#include "services/naming/template.h"
#include "tests/fuzz/target.h"

namespace lockstep::fuzz {
namespace {

constexpr std::array<std::string_view, 2> kDropped = {"metadata.managedFields", "status.images"};

void JsonText(std::string_view input) {
  const absl::StatusOr<Json> ours = ParseJson(input);
  const Json reference = Json::parse(input, nullptr, /*allow_exceptions=*/false);
  const auto brackets = std::ranges::count(input, '[') + std::ranges::count(input, '{');
  // The library takes a NUL for the end of its input.
  if (brackets <= kMaxJsonDepth && input.find('\0') == std::string_view::npos) {
    Require(ours.ok() != reference.is_discarded(), "we accept what the library accepts");
  }
  const auto filtered =
      ParseJson(input, {.subject = "items", .dropped = kDropped, .visit = [](const Json&) {}});
  if (!ours.ok()) return;
  Require(*ours == reference, "we read what the library reads");
  Require(filtered.ok(), "a filter refuses no valid document");
  Require(ParseJson(DumpJson(*ours)).value() == *ours, "a value survives being written");
}

// Requires that `transcribe` gives the same for `input` whole and in pieces.
void RequireAnySplitAgrees(
    std::string_view input,
    absl::FunctionRef<std::string(const std::vector<std::string_view>&)> transcribe) {
  const size_t size = 1 + input.size() % 7;
  std::vector<std::string_view> pieces;
  for (size_t at = 0; at < input.size(); at += size) pieces.push_back(input.substr(at, size));
  Require(transcribe({input}) == transcribe(pieces), "it does not matter where chunks end");
}

void Watch(std::string_view input) {
  RequireAnySplitAgrees(input, [](const std::vector<std::string_view>& chunks) {
    kube::WatchDecoder decoder(kDropped);
    std::string events;
    for (const std::string_view chunk : chunks) {
      const absl::Status status = decoder.Feed(chunk, [&](const kube::WatchEvent& event) {
        absl::StrAppend(&events, static_cast<int>(event.type), DumpJson(event.object));
      });
      // Not ToString(), which lists payloads in no fixed order.
      if (!status.ok()) return absl::StrCat(events, ReasonOf(status), status.message());
    }
    return events;
  });
}

void AmqpFrames(std::string_view input) {
  RequireAnySplitAgrees(input, [](const std::vector<std::string_view>& chunks) {
    amqp::Handshake handshake({"user", Secret("password"), "/"});
    std::string sent;
    for (const std::string_view chunk : chunks) sent += handshake.Receive(chunk);
    if (handshake.open()) sent += handshake.Close();
    return sent + handshake.Outcome().ToString();
  });
}

void Yaml(std::string_view input) {
  const auto documents = manifest::ParseDocuments(input, "input");
  const auto manifests = manifest::ParseManifests(input, "input");
  if (!documents.ok()) {
    Require(absl::IsInvalidArgument(documents.status()), "a refusal is INVALID_ARGUMENT");
    Require(!manifests.ok(), "manifests are documents");
    return;
  }
  for (const manifest::Document& document : *documents) {
    Require(ParseJson(DumpJson(document.value)).ok(), "a document can be sent as JSON");
    manifest::References(document.value);
    manifest::ContentDigest(document.value);
  }
}

std::string Spell(const manifest::Selector& selector) {
  return absl::StrJoin(selector, ",", [](std::string* text, const manifest::Requirement& part) {
    *text += part.ToString();
  });
}

void Selector(std::string_view input) {
  const absl::StatusOr<manifest::Selector> selector = manifest::ParseSelector(input);
  if (!selector.ok()) return;
  StringMap labels;
  labels.insert({{"a", "b"}, {"l", "2"}});
  const absl::StatusOr<manifest::Selector> again = manifest::ParseSelector(Spell(*selector));
  Require(again.ok() && Spell(*again) == Spell(*selector), "a selector survives being written");
  Require((FirstUnmet(*selector, labels) == nullptr) == (FirstUnmet(*again, labels) == nullptr),
          "and still means the same");
}

// Whether loading it could run a plugin or read another file.
bool ReachesOut(const Json& value) {
  for (const char* key :
       {"exec", "tokenFile", "certificate-authority", "client-certificate", "client-key"}) {
    if (value.contains(key)) return true;
  }
  return value.is_structured() && std::any_of(value.begin(), value.end(), ReachesOut);
}

void Kubeconfig(std::string_view input) {
  const auto documents = manifest::ParseDocuments(input, "input");
  if (!documents.ok() || documents->empty() || ReachesOut(documents->front().value)) return;
  static const std::string path = absl::StrCat("/proc/self/fd/", memfd_create("kubeconfig", 0));
  std::ofstream(path) << input;
  const absl::StatusOr<kube::Connection> connection = kube::LoadConnection({.kubeconfig = path});
  if (!connection.ok()) return;
  kube::BypassesProxy(connection->server, StringAt(documents->front().value, "no-proxy"));
  Require(connection->server.starts_with("https://") ||
              connection->credentials->Get().value()->token.Reveal().empty(),
          "no token goes to a plain-text server");
}

// The input is also its own partial.
void Template(std::string_view input) {
  static const Json variables = Json::parse(R"({"s": "a,b é", "n": 4, "x": 1.5, "l": [3, "a", null],
      "m": {"a": {"b": true}, "c": []}, "pw": "kq7Zw3xv"})");
  for (const auto syntax :
       {naming::v1::TEMPLATE_SYNTAX_UNSPECIFIED, naming::v1::TEMPLATE_SYNTAX_JINJA2}) {
    const jinja::Settings settings = naming::TemplateSettings(syntax, "choose Jinja2");
    jinja::Words(input, settings.dialect);
    const absl::StatusOr<jinja::Template> parsed =
        jinja::Environment(settings,
                           {{"self", input}, {"p", "{% macro f(a) %}{{ a }}{% endmacro %}"}})
            .Parse("t", input);
    const auto render = [&]() -> absl::StatusOr<std::string> {
      RETURN_IF_ERROR(parsed.status());
      parsed->Variables();
      int64_t budget = 1 << 18;
      return parsed->Render(std::array{&variables}, budget);
    };
    const absl::StatusOr<std::string> output = render();
    const std::string_view error = output.status().message();
    Require(output.ok() || absl::IsInvalidArgument(output.status()), "a refusal blames the input");
    Require(IsUtf8(output.ok() ? *output : error), "outputs and errors are UTF-8");
    Require(!absl::StrContains(error, "kq7Zw3xv") || absl::StrContains(input, "kq7Zw3xv"),
            "an error shows no value");
    Require(output == render(), "a second render gives the same");
  }
}

void Weight(std::string_view input) {
  amqp::v1::PlanCredentialsRequest request;
  google::protobuf::io::ArrayInputStream bytes(input.data(), static_cast<int>(input.size()), 7);
  const absl::StatusOr<size_t> weight = rpc::WeightOfMessage(*request.GetDescriptor(), bytes);
  const size_t empty = request.SpaceUsedLong();
  if (!weight.ok() || !request.ParseFromString(input)) return;
  Require(request.SpaceUsedLong() <= empty + 2 * *weight + 1024, "the weight bounds the memory");
}

}  // namespace

Targets Parsers() {
  return {{"amqp", {AmqpFrames}},   {"json", {JsonText}},     {"kubeconfig", {Kubeconfig}},
          {"selector", {Selector}}, {"template", {Template}}, {"watch", {Watch}},
          {"weight", {Weight}},     {"yaml", {Yaml}}};
}

}  // namespace lockstep::fuzz
