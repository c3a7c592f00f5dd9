// lockstep-render-timer: times the naming service's Render, without gRPC, for `make bench`.
//
// It reads a RenderRequest as JSON from standard input, and prints the CPU seconds that one call
// takes, and the RenderResponse.

#include <ctime>
#include <iostream>
#include <iterator>

#include "google/protobuf/util/json_util.h"
#include "lib/base/json.h"
#include "lib/base/status.h"
#include "services/naming/naming.h"

namespace lockstep {
namespace {

absl::Status Run() {
  const std::string input(std::istreambuf_iterator<char>(std::cin), {});
  naming::v1::RenderRequest request;
  RETURN_IF_ERROR(google::protobuf::util::JsonStringToMessage(input, &request));
  ASSIGN_OR_RETURN(const naming::v1::RenderResponse response, naming::Render(request));
  std::string answer;
  RETURN_IF_ERROR(google::protobuf::util::MessageToJsonString(response, &answer));

  constexpr int kCalls = 10;
  const std::clock_t start = std::clock();
  for (int i = 0; i < kCalls; ++i) RETURN_IF_ERROR(naming::Render(request).status());
  const double seconds = static_cast<double>(std::clock() - start) / CLOCKS_PER_SEC / kCalls;
  ASSIGN_OR_RETURN(const Json parsed, ParseJson(answer));
  std::cout << DumpJson({{"seconds", seconds}, {"response", parsed}});
  return absl::OkStatus();
}

}  // namespace
}  // namespace lockstep

int main() {
  const absl::Status status = lockstep::Run();
  if (!status.ok()) std::cerr << status.message() << "\n";
  return status.ok() ? 0 : 1;
}
