// A set neither loses track of its objects nor takes another's.
#include "absl/strings/str_replace.h"
#include "tests/e2e/apply_fixture/fixture.h"

namespace lockstep::e2e {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

class SetsTest : public CliTest {
 protected:
  std::string Group() const { return ns() + ".example.com"; }

  // Defines the kind Widget in v1 and v2, and waits until discovery shows which are served.
  void Serve(bool v1, bool v2) {
    Json definition = Yaml(absl::StrReplaceAll(R"(
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: widgets.GROUP}
spec:
  group: GROUP
  scope: Namespaced
  names: {kind: Widget, plural: widgets}
  versions:
  - {name: v1, storage: false, schema: {openAPIV3Schema: {type: object}}}
  - {name: v2, storage: true, schema: {openAPIV3Schema: {type: object}}})",
                                               {{"GROUP", Group()}}));
    definition["spec"]["versions"][0]["served"] = v1;
    definition["spec"]["versions"][1]["served"] = v2;
    ApplyObject(definition);
    const auto serves = [&](const char* path) {
      return Request("GET", "/apis/" + Group() + path).status == 200;
    };
    Eventually("discovery follows", [&] {
      return serves("/v1") == v1 && serves("/v2") == v2 && serves("") == (v1 || v2);
    });
  }

  const Args shop_ = {"--set", "shop"};
  const Args blog_ = {"--set", "blog"};
  const Json stays_ = Named(ConfigMap("1"), "stays");
};

TEST_F(SetsTest, AnObjectIsPrunedThroughWhicheverVersionIsServedAndWheneverOneIs) {
  Serve(true, true);
  const Json widget = Yaml("{kind: Widget, metadata: {name: w}, apiVersion: " + Group() + "/v1}");
  EXPECT_OUTCOMES(Put({stays_, widget}, shop_), "created created");
  Serve(false, false);
  EXPECT_OUTCOMES(Put({stays_}, shop_), "unchanged");
  Serve(false, true);
  EXPECT_OUTCOMES(Put({stays_}, shop_), "unchanged pruned");
  Delete("CustomResourceDefinition", "widgets." + Group());
}

TEST_F(SetsTest, ASecondSetTakesAnObjectOrAVersionOnlyWhenAsked) {
  const Manifests shared = {ConfigMap("1"), ImmutableSecret("1")};
  Put(shared, shop_);
  const Applied blocked = Put(shared, {"--set", "blog", "--force-conflicts"});
  EXPECT_OUTCOMES(blocked, "blocked blocked");
  EXPECT_THAT(blocked.message(), AllOf(HasSubstr("Set/" + ns() + "/shop"), HasSubstr("--adopt")));
  EXPECT_OUTCOMES(Put({stays_}, blog_), "created");
  EXPECT_OUTCOMES(Put(shared, shop_), "unchanged unchanged");

  EXPECT_OUTCOMES(Put({stays_, Annotated(ConfigMap("1"), "adopt", "true")}, blog_),
                  "unchanged updated");
  EXPECT_OUTCOMES(Put(shared, shop_), "blocked unchanged");
}

TEST_F(SetsTest, TwoSetsShareWhatNeitherWouldPrune) {
  const Json shared = Annotated(ConfigMap("1"), "prune", "never");
  Put({shared}, shop_);
  EXPECT_OUTCOMES(Put({shared}, blog_), "unchanged");
  EXPECT_OUTCOMES(Put({shared}, shop_), "unchanged");
}

}  // namespace
}  // namespace lockstep::e2e
