#include "tests/e2e/apply_fixture/fixture.h"

#include "absl/strings/match.h"

namespace lockstep::e2e {

Applied::Applied(Output printed)
    : output(std::move(printed)), report(ParseJson(output.out).value_or(Json())) {
  for (const Json& each : At(report, "objects")) {
    absl::StrAppend(&outcomes, outcomes.empty() ? "" : " ", StringAt(each, "outcome"));
  }
}

std::string CliTest::AsText(const Manifests& manifests) {
  return DumpJson({{"apiVersion", "v1"}, {"kind", "List"}, {"items", manifests}});
}

Applied CliTest::Run(const std::string& verb, const Manifests& manifests, Args flags) {
  flags.insert(flags.begin(), {verb, "-f", "-", "-o", "json"});
  return Applied(Lockstep(std::move(flags), AsText(manifests)));
}

Applied CliTest::Force(const Manifests& manifests, Args flags) {
  flags.insert(flags.end(), {"--fixed-names", "--allow-replace"});
  return Put(manifests, std::move(flags));
}

void CliTest::OnCreation(const Fault& fault) {
  proxy().Intercept(
      [fault](const ProxiedRequest& request) { return IsCreation(request) ? fault : Fault(); });
}

bool CliTest::IsCreation(const ProxiedRequest& request) {
  return absl::StrContains(request.path, "force=true") &&
         !absl::StrContains(request.path, "dryRun");
}

void CliTest::ExpectSettled(const Manifests& manifests, const Args& flags) {
  Args all = ViaProxy();
  all.insert(all.end(), flags.begin(), flags.end());
  const size_t writes = proxy().Writes().size();
  for (const char* verb : {"apply", "diff"}) {
    const Applied again = Run(verb, manifests, all);
    EXPECT_EQ(again.output.exit_code, 0) << again.output;
    EXPECT_EQ(At(again.report, "changed"), false) << again.output;
  }
  EXPECT_EQ(proxy().Writes().size(), writes) << proxy().Writes().back().path;
}

std::string CliTest::Uid(const Json& manifest) const {
  return UidOf(Get(StringAt(manifest, "kind"), NameOf(manifest)));
}

}  // namespace lockstep::e2e
