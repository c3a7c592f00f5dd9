#include "lib/kube/store.h"

#include <gmock/gmock.h>

#include "absl/strings/str_cat.h"

namespace lockstep::kube {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;
using ::testing::UnorderedElementsAre;

struct Indexed : Object {
  using Object::Object;
  std::vector<std::string> IndexTerms() const override { return {"uid " + uid}; }
};

ObjectPtr Make(const char* name, const char* uid, int version, const char* ns = "ns") {
  return std::make_shared<Indexed>(Json{{"metadata",
                                         {{"namespace", ns},
                                          {"name", name},
                                          {"uid", uid},
                                          {"resourceVersion", absl::StrCat(version)}}}});
}

// "+uid", "~uid" or "-uid" for each.
std::vector<std::string> Spell(const Changes& changes) {
  std::vector<std::string> words;
  for (const auto& [before, after] : changes) {
    words.push_back(after == nullptr ? "-" + before->uid
                                     : (before == nullptr ? "+" : "~") + after->uid);
  }
  return words;
}

class StoreTest : public ::testing::Test {
 protected:
  StoreTest() { store.Replace("", {Make("a", "a1", 5)}, "9"); }
  std::string VersionOf(const char* name) {
    const ObjectPtr object = store.Get({"ns", name});
    return object == nullptr ? "absent" : object->resource_version;
  }
  Store store;
};

TEST(ResourceVersion, IsOrderedByLengthFirst) {
  EXPECT_TRUE(IsOlder("9", "10"));
  EXPECT_FALSE(IsOlder("10", "10"));
}

TEST_F(StoreTest, RelistReportsWhatVanishedAndANewUidAsDeletePlusAdd) {
  store.Update("", Make("b", "b1", 10));
  store.Update("", Make("c", "c1", 11));
  EXPECT_THAT(Spell(store.Replace("", {Make("a", "a2", 12), Make("c", "c1", 11)}, "13")),
              UnorderedElementsAre("-a1", "+a2", "-b1"));
  EXPECT_THAT(store.Find("uid a1"), IsEmpty());
  EXPECT_EQ(store.Find("uid a2").size(), 1);
}

TEST_F(StoreTest, ATermFindsTheNewestVersionOfExactlyItsObjects) {
  store.Update("", Make("b", "a1", 10));
  store.Update("", Make("c", "a10", 11));
  store.Update("", Make("a", "a1", 12));
  EXPECT_THAT(store.Find("uid a1"), ElementsAre(store.Get({"ns", "a"}), store.Get({"ns", "b"})));
  store.Forget(*Make("a", "a1", 12));
  EXPECT_THAT(store.Find("uid a1"), ElementsAre(store.Get({"ns", "b"})));
  EXPECT_THAT(store.Find("uid a"), IsEmpty());
}

TEST_F(StoreTest, OwnWriteShowsAtOnceAndOlderEventsDoNotUndoIt) {
  EXPECT_THAT(Spell(store.Record(Make("a", "a1", 12))), ElementsAre("~a1"));
  EXPECT_THAT(store.Update("", Make("a", "a1", 11)), IsEmpty());
  EXPECT_THAT(store.Update("", Make("a", "a1", 12)), IsEmpty());
  EXPECT_EQ(VersionOf("a"), "12");
}

TEST_F(StoreTest, ALateAnswerDoesNotBringBackWhatTheWatchSawGo) {
  store.Update("", Make("b", "b1", 10));
  store.Remove("", *Make("b", "b1", 11));
  EXPECT_THAT(store.Record(Make("b", "b1", 10)), IsEmpty());
  EXPECT_EQ(VersionOf("b"), "absent");
}

TEST_F(StoreTest, LateEventsDoNotBringBackWhatWeDeleted) {
  EXPECT_THAT(Spell(store.Forget(*Make("a", "a1", 5))), ElementsAre("-a1"));
  EXPECT_THAT(store.Update("", Make("a", "a1", 10)), IsEmpty());
  EXPECT_THAT(Spell(store.Record(Make("a", "a2", 12))), ElementsAre("+a2"));
  EXPECT_THAT(store.Remove("", *Make("a", "a1", 11)), IsEmpty());
  EXPECT_EQ(VersionOf("a"), "12");
}

TEST_F(StoreTest, WritesMadeDuringAListOutliveIt) {
  store.BeginList("");
  store.Record(Make("b", "b1", 21));
  store.Forget(*Make("a", "a1", 5));
  EXPECT_THAT(store.Replace("", {Make("a", "a1", 5)}, "20"), IsEmpty());
  EXPECT_EQ(VersionOf("a"), "absent");
  EXPECT_EQ(VersionOf("b"), "21");
}

TEST_F(StoreTest, AListFromARestoredServerWinsOverEarlierWrites) {
  store.Record(Make("b", "b1", 21));
  store.Forget(*Make("a", "a1", 5));
  store.BeginList("");
  EXPECT_THAT(Spell(store.Replace("", {Make("a", "a1", 3)}, "4")),
              UnorderedElementsAre("+a1", "-b1"));
}

TEST(Store, ScopesAreListedApartAndUnwatchedOnesHoldNothing) {
  Store store;
  store.Replace("x", {Make("a", "x1", 1, "x")}, "2");
  EXPECT_THAT(Spell(store.Replace("y", {Make("a", "y1", 1, "y")}, "2")), ElementsAre("+y1"));
  EXPECT_THAT(store.Record(Make("a", "z1", 3, "z")), IsEmpty());
  EXPECT_EQ(store.All().size(), 2);
}

}  // namespace
}  // namespace lockstep::kube
