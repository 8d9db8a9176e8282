// Reading and writing files, without a server.
#include <fcntl.h>
#include <gmock/gmock.h>

#include "client/cli/checkpoint.h"
#include "client/cli/json.h"
#include "client/cli/part_writer.h"
#include "client/cli/staged_output.h"
#include "client/cpp/text.h"
#include "tests/client/checkpoints.h"
#include "tests/support/process.h"

namespace quantd::test {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using client::OpenCheckpoint;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pair;
using ::testing::StartsWith;

std::string OpenError(const fs::path& path) { return std::string(OpenCheckpoint(path).status().message()); }

std::string Entry(const std::string& name, const std::string& shape, const std::string& offsets) {
  return '"' + name + R"(":{"dtype":"F32","shape":)" + shape + R"(,"data_offsets":)" + offsets + "}";
}

TEST(SafetensorsTest, NamesTheFileAndTheCauseOfAnyDamage) {
  const std::string a = Entry("a", "[2]", "[0,8]");
  const auto with = [](const std::string& entries, size_t bytes) {
    return RawSafetensors("{" + entries + "}", bytes);
  };
  const std::vector<std::pair<std::string, const char*>> cases = {
      {"", "it is empty"},
      {"abc", "not a safetensors file"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\n", "Git LFS pointer"},
      {"<!DOCTYPE html><title>Sign in</title>", "web page"},
      {"PK\x03\x04 and the rest of an archive", "pickled"},
      {"\xff\xff\xff\xff\xff\xff\xff\xff{}", "at most 100000000"},
      {with(a, 8).substr(0, 20), "its header alone"},
      {with(a, 7), "cut short"},
      {with(a, 9), "last 1 bytes belong to no tensor"},
      {RawSafetensors(std::string(100, ' ') + "[]", 0), "not a JSON object"},
      {with(a + ",", 8), "invalid JSON"},
      {RawSafetensors("{}\0junk"s, 0), "zero byte"},
      {with(Entry("\xff", "[2]", "[0,8]"), 8), "UTF-8"},
      {with(a + "," + a, 8), "\"a\" appears twice"},
      {with(a + "," + Entry("b", "[2]", "[4,12]"), 12), "\"a\" and \"b\" overlap"},
      {with(Entry("a", "[2]", "[4,12]"), 12), "4 bytes before tensor \"a\""},
      {with(Entry("a", "[3]", "[0,8]"), 8), "it has 8 bytes, but F32 [3] takes 12"},
      {with(Entry("a", "[4611686018427387904,4]", "[0,0]"), 0), "overflows"},
      {with(Entry("a", "[-2]", "[0,8]"), 8), "its shape must be a list of integers"},
      {with(Entry("a", "[2.0]", "[0,8]"), 8), "its shape must be a list of integers"},
      {with(Entry("a", "[[2]]", "[0,8]"), 8), "its shape must be a list of integers"},
      {with(Entry("a", "[2]", "[0,18446744073709551615]"), 8), "its data_offsets must be a list"},
      {with(Entry("a", "[2]", "[8,0]"), 8), "[begin, end]"},
      {with(Entry("a", "[2]", "[0,8,8]"), 8), "[begin, end]"},
      {with(R"("a":{"dtype":"F128"})", 0), "dtype \"F128\""},
      {with(R"("a":{"dtype":"F32","data_offsets":[0,4]})", 4), "no shape"},
      {with(R"("a":{"shape":[],"data_offsets":[0,4]})", 4), "no dtype"},
      {with(R"("a":3)", 0), "must be an object"},
      {with(R"("a":{"extra":)" + std::string(100'000, '['), 0), "levels deep"},
      {with(R"("__metadata__":{"step":3})", 0), "\"step\" must be a string"},
  };
  const TempDir folder;
  const fs::path path = folder.path() / "in.safetensors";
  EXPECT_THAT(OpenError(path), AllOf(StartsWith(path), HasSubstr("No such file")));
  for (const auto& [contents, cause] : cases) {
    WriteFile(path, contents);
    EXPECT_THAT(OpenError(path), AllOf(StartsWith(path), HasSubstr(cause)));
  }
}

TEST(SafetensorsTest, TakesBlanksAroundTheHeader) {
  const TempDir folder;
  const fs::path path = folder.path() / "in.safetensors";
  for (const std::string& blanks : {"\t\r\n "s, std::string(4096, ' ')}) {
    std::string header = blanks;
    header.append("{").append(Entry("a", "[2]", "[0,8]")).append("}").append(blanks);
    WriteFile(path, RawSafetensors(header, 8));
    EXPECT_EQ(OpenError(path), "");
  }
}

TEST(SafetensorsTest, AlignsEachTensorToItsElements) {
  std::vector<v1::TensorSpec> specs(4);
  std::vector<const v1::TensorSpec*> pointers;
  for (const v1::DataType dtype :
       {v1::DATA_TYPE_U8, v1::DATA_TYPE_BF16, v1::DATA_TYPE_F32, v1::DATA_TYPE_I64}) {
    v1::TensorSpec& spec = specs[pointers.size()];
    spec.set_name(std::to_string(dtype));
    spec.set_dtype(dtype);
    spec.add_shape(3);
    pointers.push_back(&spec);
  }
  const client::SafetensorsLayout layout = client::LayOutSafetensors(pointers, {}).value();
  for (size_t i = 0; i < specs.size(); ++i) EXPECT_EQ(layout.offsets[i] % (1 << i), 0) << i;
  EXPECT_EQ(layout.file_bytes - std::ssize(layout.head), 3 * (1 + 2 + 4 + 8));
}

TEST(ModelFolderTest, NamesTheFileAndTheCauseOfAnyDamage) {
  const HostTensor byte{DType::kU8, {1}, {std::byte{1}}};
  const auto error_after = [&](const std::function<void(const fs::path&)>& damage) {
    const TempDir folder;
    WriteModelFolder(folder.path(), {{"a", byte}, {"b", byte}});
    damage(folder.path());
    return OpenError(folder.path());
  };
  const auto error_with = [&](const char* name, const std::string& text) {
    return error_after([&](const fs::path& folder) { WriteFile(folder / name, text); });
  };
  const auto index_of = [](const std::string& shard) { return R"({"weight_map":{"a":")" + shard + "\"}}"; };

  EXPECT_THAT(error_with(kIndexFile, index_of("../a.safetensors")), HasSubstr("in the same folder"));
  EXPECT_THAT(error_with(kIndexFile, index_of("/a.safetensors")), HasSubstr("in the same folder"));
  EXPECT_THAT(error_with(kIndexFile, index_of("c.safetensors")),
              HasSubstr("\"c.safetensors\", which is missing"));
  EXPECT_THAT(error_with(kIndexFile, index_of(kSecondShard)), HasSubstr("which does not hold it"));
  EXPECT_THAT(error_with(kIndexFile, "{}"), HasSubstr("index.json: it has no \"weight_map\""));
  EXPECT_THAT(error_with(kIndexFile, "{\n,"), HasSubstr("index.json: invalid JSON: parse error at line 2"));
  EXPECT_THAT(error_with("config.json", " \n"), HasSubstr("config.json: it is empty"));
  EXPECT_THAT(error_after([&](const fs::path& f) { WriteSafetensors(f / kSecondShard, {{"a", byte}}); }),
              HasSubstr("tensor \"a\" is also in"));
  EXPECT_THAT(error_after([](const fs::path& f) {
                fs::remove(f / kFirstShard);
                fs::create_symlink("gone", f / kFirstShard);
              }),
              HasSubstr("a link to gone, which does not exist"));
  EXPECT_THAT(error_after([](const fs::path& f) {
                for (const char* name : {kIndexFile, kSecondShard}) fs::remove(f / name);
              }),
              HasSubstr("it has no model.safetensors.index.json"));
  EXPECT_THAT(error_after([](const fs::path& f) {
                for (const char* name : {kIndexFile, kSecondShard}) fs::remove(f / name);
                fs::rename(f / kFirstShard, f / "pytorch_model.bin");
              }),
              HasSubstr("only pickled weights (pytorch_model.bin)"));
}

TEST(JsonTextTest, ReadsWhatEditorsSave) {
  const TempDir folder;
  const auto read = [&](const std::string& bytes) {
    WriteFile(folder.path() / "a.json", bytes);
    const absl::StatusOr<std::string> text = client::ReadJsonText(folder.path() / "a.json", 1000);
    return text.ok() ? *text : std::string(text.status().message());
  };
  const auto utf16 = [](std::u16string_view text, bool big_endian) {
    std::string bytes;
    for (const char16_t unit : text) {
      for (const int shift : {0, 8}) bytes += static_cast<char>(unit >> (big_endian ? 8 - shift : shift));
    }
    return bytes;
  };
  const std::string clean = "[\"é€😀\"]\r\n";
  EXPECT_EQ(read("\xEF\xBB\xBF" + clean), clean);
  for (const bool big_endian : {false, true}) {
    EXPECT_EQ(read(utf16(u"\uFEFF[\"é€😀\"]\r\n", big_endian)), clean);
    EXPECT_EQ(read(utf16(u"[\"é€😀\"]\r\n", big_endian)), clean);
  }
  EXPECT_THAT(read("\xFF\xFE\0\0{\0\0\0"s), HasSubstr("save it as UTF-8"));
  EXPECT_THAT(read(std::string(1001, ' ')), HasSubstr("it has 1001 bytes; the limit is 1000 B"));
}

TEST(PrintableTest, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(client::Printable("é€😀 a\x1b[2J\n\x7f"), "é€😀 a\\x1b[2J\\x0a\\x7f");
  EXPECT_EQ(client::Printable("\xc2\x9b \xc0\x9b \xe2\x80"), "\\xc2\\x9b \\xc0\\x9b \\xe2\\x80");
}

TEST(PartWriterTest, PlacesRunsWhateverTheBufferHolds) {
  constexpr int64_t kPlanes = 3;
  constexpr int64_t kPlaneBytes = 10;
  const std::string part = "abcdefghijKLMNOPQRST0123456789";
  for (const int64_t buffer_bytes : {1, 12, 20, 1000}) {
    const TempDir folder;
    const client::File file(creat((folder.path() / "part").c_str(), 0600), "part");
    client::PartWriter writer(buffer_bytes);
    writer.Start(file, 2, std::ssize(part));
    for (const auto& [begin, run] : {std::pair{0, 3}, {3, 1}, {4, 3}, {7, 3}}) {
      std::vector<client::ByteSpan> runs(kPlanes);
      for (int64_t i = 0; i < kPlanes; ++i)
        runs[i] = std::as_bytes(std::span(part)).subspan(i * kPlaneBytes + begin, run);
      ASSERT_TRUE(writer.Write({0, begin, kPlanes, run, kPlaneBytes, runs}).ok());
    }
    EXPECT_EQ(fs::is_empty(folder.path() / "part"), buffer_bytes == 1000);
    ASSERT_TRUE(writer.Flush().ok());
    EXPECT_EQ(ReadFile(folder.path() / "part"), "\0\0"s + part) << buffer_bytes;
  }
}

// The parameter is whether files may be unnamed, which not every file system allows.
class StagedOutputTest : public ::testing::TestWithParam<bool> {
 protected:
  absl::Status Write(client::Destination destination, const char* name,
                     const std::function<bool()>& publish) {
    client::StagedOutput output(std::move(destination), GetParam());
    EXPECT_TRUE(output.Add(name).value()->WriteText(name).ok());
    return publish() ? output.Publish() : absl::OkStatus();
  }

  TempDir folder_;
  fs::path out_ = folder_.path() / "out";
};

TEST_P(StagedOutputTest, ReplacesAFolderWhollyOrNotAtAll) {
  const client::Destination destination{out_, true, true};
  ASSERT_TRUE(Write(destination, "first", [] { return true; }).ok());
  const auto before = Snapshot(folder_.path());
  ASSERT_TRUE(Write(destination, "abandoned", [] { return false; }).ok());
  EXPECT_EQ(Snapshot(folder_.path()), before);
  ASSERT_TRUE(Write(destination, "second", [] { return true; }).ok());
  EXPECT_THAT(
      Snapshot(folder_.path()),
      ElementsAre(Pair("out", "/"), Pair("out/.quantctl.json", "{\"version\": 1, \"files\": [\"second\"]}\n"),
                  Pair("out/second", "second")));
}

TEST_P(StagedOutputTest, SparesAFileThatAppearedMeanwhile) {
  const absl::Status status = Write({out_}, "ours", [&] {
    WriteFile(out_, "theirs");
    return true;
  });
  EXPECT_THAT(std::string(status.message()), HasSubstr("already exists"));
  EXPECT_THAT(Snapshot(folder_.path()), ElementsAre(Pair("out", "theirs")));
}

INSTANTIATE_TEST_SUITE_P(NamedOrNot, StagedOutputTest, ::testing::Bool());

}  // namespace
}  // namespace quantd::test
