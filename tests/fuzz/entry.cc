// libFuzzer's entry points. One program holds every target, and LOCKSTEP_FUZZ names the one to run.

#include "google/protobuf/text_format.h"
#include "tests/fuzz/mutate.h"
#include "tests/fuzz/target.h"

namespace lockstep::fuzz {
namespace {

Target Choose() {
  Targets targets = Parsers();
  targets.merge(Handlers());
  const char* name = std::getenv("LOCKSTEP_FUZZ");
  Require(name != nullptr && targets.contains(name), "LOCKSTEP_FUZZ names a target");
  return targets.at(name);
}

const Target& Chosen() {
  static const Target target = Choose();
  return target;
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const char* data, size_t size) {
  Chosen().run({data, size});
  return 0;
}

extern "C" size_t LLVMFuzzerCustomMutator(char* data, size_t size, size_t most, unsigned seed) {
  if (Chosen().request == nullptr) return LLVMFuzzerMutate(data, size, most);
  const std::unique_ptr<google::protobuf::Message> request(Chosen().request->New());
  std::string text(data, size);
  Require(google::protobuf::TextFormat::ParseFromString(text, request.get()), "inputs parse");
  Mutate(*request, seed);
  const bool fits =
      google::protobuf::TextFormat::PrintToString(*request, &text) && text.size() <= most;
  return fits ? text.copy(data, most) : size;
}

}  // namespace lockstep::fuzz
