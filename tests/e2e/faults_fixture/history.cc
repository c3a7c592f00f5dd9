#include "tests/e2e/faults_fixture/history.h"

#include "absl/strings/str_cat.h"
#include "absl/strings/str_split.h"
#include "lib/base/time.h"
#include "tests/e2e/harness/cluster.h"
#include "tests/e2e/harness/wait.h"

namespace lockstep::e2e {
namespace {

Revision RevisionOf(const Json& object) {
  return std::stoll(StringAt(object, "metadata", "resourceVersion"));
}

Json Read(const std::string& path) {
  const http::Response response = Cluster::Request("GET", path);
  if (response.status != 200) throw Failure(absl::StrCat(path, " answers ", response.status));
  return Json::parse(response.body);
}

}  // namespace

Revision CurrentRevision() { return RevisionOf(Read("/api/v1/namespaces?limit=1")); }

History::History(const std::string& kind, std::string prefix)
    : path_(Cluster("").Path(kind)), prefix_(std::move(prefix)) {
  List();
  watcher_ = std::jthread([this](std::stop_token stop) {
    for (bool last = false; !last;) {
      last = stop.stop_requested();
      try {
        if (!Watch()) List();
      } catch (const Failure&) {
        SleepFor(absl::Milliseconds(300), stop);
      }
    }
  });
}

std::vector<Sighting> History::Finish() {
  watcher_.request_stop();
  watcher_.join();
  List();
  return std::move(sightings_);
}

void History::List() {
  const Json list = Read(path_);
  const Revision now = RevisionOf(list);
  std::map<std::string, Json> missing = live_;
  for (const Json& object : At(list, "items")) missing.erase(UidOf(object));
  for (auto& [uid, object] : missing) Note({std::move(object), /*gone=*/true, seen_, now});
  for (const Json& object : At(list, "items")) {
    if (RevisionOf(object) > seen_) Note({object, /*gone=*/false, seen_, now});
  }
  seen_ = now;
}

bool History::Watch() {
  const http::Response response = Cluster::Request(
      "GET", absl::StrCat(path_, "?watch=true&timeoutSeconds=1&resourceVersion=", seen_));
  if (response.status != 200) return false;
  for (const std::string_view line : absl::StrSplit(response.body, '\n', absl::SkipEmpty())) {
    Json event = ParseJson(line).value_or(Json{{"type", "ERROR"}});
    if (event["type"] == "ERROR") return false;
    seen_ = RevisionOf(event["object"]);
    Note({std::move(event["object"]), event["type"] == "DELETED", seen_, seen_});
  }
  return true;
}

void History::Note(Sighting sighting) {
  Json& object = sighting.object;
  if (!StringAt(object, "metadata", "namespace").starts_with(prefix_)) return;
  object["metadata"].erase("managedFields");
  if (sighting.gone) {
    live_.erase(UidOf(object));
  } else {
    live_[UidOf(object)] = object;
  }
  sightings_.push_back(std::move(sighting));
}

}  // namespace lockstep::e2e
