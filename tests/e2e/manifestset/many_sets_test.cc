// What one ManifestSet costs, and what it can do to the others.
#include <map>
#include <ranges>
#include <set>

#include "absl/strings/match.h"
#include "absl/strings/str_cat.h"
#include "lib/base/parallel.h"
#include "tests/e2e/harness/proxy.h"
#include "tests/e2e/manifestset/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::Each;
using ::testing::HasSubstr;
using ::testing::Not;

// More than the gateway has workers.
constexpr int kSets = 40;

bool WritesAMember(const ProxiedRequest& request) {
  return request.method == "PATCH" && absl::StrContains(request.path, "/configmaps/many-") &&
         !absl::StrContains(request.path, "dryRun");
}

class ManySetsTest : public ManifestSetTest {
 protected:
  static void RestartGatewayBehind(const HttpProxy& proxy) {
    sandbox().Restart("gateway", {"--kubeconfig=" + proxy.WriteKubeconfig()});
  }

  // Each has one ConfigMap of its own name, which only a replacement can change.
  void DeclareAll(std::string_view value) const {
    ParallelFor(kSets, 8, [&](size_t i) {
      const std::string name = absl::StrCat("many-", i);
      Json set = Yaml(R"({apiVersion: lockstep.dev/v1, kind: ManifestSet,
                          spec: {serviceAccountName: deployer, allowReplace: true}})");
      const Json config = Annotated(ConfigMap(value, /*immutable=*/true), "naming", "fixed");
      set["spec"]["resources"] = Json::array({Named(config, name)});
      ApplyObject(Named(set, name));
    });
  }

  void AwaitAllReady(int generation) const {
    const auto fits = [&](const Json& set) {
      return StringAt(set, "metadata", "name").starts_with("many-") && IsReady(set) &&
             At(set, "status", "observedGeneration") == generation;
    };
    Eventually("all are Ready",
               [&] { return std::ranges::count_if(List("ManifestSet"), fits) == kSets; });
  }

  // The objects that a run has tried to write twice in a row, and so has waited for.
  static std::set<std::string> RetriedWithinARun(const HttpProxy& proxy) {
    std::map<std::string, bool> was_written;
    std::set<std::string> retried;
    for (const ProxiedRequest& request : proxy.Requests()) {
      const std::string object = request.path.substr(0, request.path.find('?'));
      const bool writes = WritesAMember(request);
      if (std::exchange(was_written[object], writes) && writes) retried.insert(object);
    }
    return retried;
  }
};

TEST_F(ManySetsTest, NoSetListsTheSecretsOfItsNamespace) {
  HttpProxy proxy = HttpProxy::ForGateway();
  RestartGatewayBehind(proxy);
  Settle({ConfigMap("1")});
  const size_t before = proxy.Requests().size();
  DeclareAll("1");
  AwaitAllReady(1);
  // A few seconds after its start, the gateway also searches the whole cluster once.
  const auto lists_secrets = [&](const ProxiedRequest& request) {
    return request.method == "GET" && request.path.starts_with(Path("Secret") + "?") &&
           !absl::StrContains(request.path, "watch=");
  };
  const std::vector<ProxiedRequest> requests = proxy.Requests();
  EXPECT_TRUE(std::ranges::any_of(requests, lists_secrets)) << "its watch begins with a list";
  EXPECT_EQ(std::ranges::count_if(std::views::drop(requests, before), lists_secrets), 0);
}

TEST_F(ManySetsTest, MoreFailingReplacementsThanWorkersLeaveWorkersFreeAndLoseNothing) {
  HttpProxy proxy = HttpProxy::ForGateway();
  RestartGatewayBehind(proxy);
  DeclareAll("1");
  AwaitAllReady(1);
  proxy.Intercept([](const ProxiedRequest& request) {
    return Fault{.status = WritesAMember(request) ? 503 : 0};
  });
  DeclareAll("2");
  Eventually("one waits", [&] { return !RetriedWithinARun(proxy).empty(); });
  Settle({ConfigMap("1")});
  EXPECT_LT(RetriedWithinARun(proxy).size(), kSets) << "it came after all their waits";
  Eventually("most have failed once", [&] {
    return std::ranges::count_if(List("ManifestSet"), std::not_fn(IsReady)) > kSets / 2;
  });
  EXPECT_LT(std::ranges::count(WritesTo("configmaps"), "delete"), 3 * kSets) << "they do not spin";

  proxy.Intercept(nullptr);
  AwaitAllReady(2);
  for (int i = 0; i < kSets; ++i) {
    EXPECT_EQ(StringAt(Get("ConfigMap", absl::StrCat("many-", i)), "data", "a"), "2");
  }
  EXPECT_THAT(Names("Secret"), Each(Not(HasSubstr("backup"))));
}

}  // namespace
}  // namespace lockstep::e2e
