#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <istream>
#include <optional>
#include <ostream>
#include <random>

#include "base/errors.h"
#include "base/paths.h"
#include "fragflow/io.h"
#include "runtime/core/attr_reader.h"
#include "runtime/files/json.h"
#include "tools/batch/model_requests.h"
#include "tools/batch/request.h"
#include "tools/commands.h"
#include "tools/stopwatch.h"

namespace fragflow::tools {
namespace {

constexpr int kMaxRepeat = 1'000'000;

/// A request is of the first kind whose first field it has.
struct RequestKind {
  std::vector<std::string_view> fields;
  std::function<Job(const Backend&, Request&)> prepare;
};

/// Reads to the end of a line, but keeps no more of it than `parse_json` needs to refuse it. It does so even if it
/// then throws for want of memory.
std::string read_request_line(std::streambuf& in) {
  const auto next = [&](char& c) {
    const int code = in.sbumpc();
    c = static_cast<char>(code);
    return code != '\n' && code != std::streambuf::traits_type::eof();
  };
  char c = 0;
  try {
    std::string line;
    while (next(c)) {
      if (std::ssize(line) <= kMaxJsonBytes) line.push_back(c);
    }
    return line;
  } catch (const std::bad_alloc&) {
    while (next(c)) continue;
    throw;
  }
}

class BatchServer {
 public:
  BatchServer(Backend backend, bool is_strict) : backend_{std::move(backend)}, is_strict_{is_strict} {}

  std::string reply_to_next(std::streambuf& in) {
    std::string id = "null";
    const auto refusal = [&](ErrorCode code, std::string_view message) {
      return fmt::format(R"({{"id":{},"error":{{"code":"{}","message":{}}}}})", id, to_string(code),
                         dump_json(message));
    };
    try {
      Request request{read_request_line(in)};
      if (const nlohmann::json* given = find_field(request.fields(), "id")) id = dump_json(*given);
      return fmt::format(R"({{"id":{},{}}})", id, serve_making_room(request));
    } catch (const Error& error) {
      return refusal(error.code(), error.what());
    } catch (const std::bad_alloc&) {
      return refusal(ErrorCode::resource_exhausted, "out of host memory");
    } catch (const std::exception& error) {
      return refusal(ErrorCode::invalid_argument, error.what());
    }
  }

 private:
  /// The models that earlier requests left behind never cost a request its memory.
  std::string serve_making_room(Request& request) {
    try {
      return serve(request);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::resource_exhausted || !models_.release()) throw;
    } catch (const std::bad_alloc&) {
      if (!models_.release()) throw;
    }
    return serve(request);
  }

  /// The fields of the reply that follow its id.
  std::string serve(Request& request) {
    int repeat = 0;
    bool profile = false;
    AttrReader{request.fields()}.optional("repeat", repeat).optional("profile", profile);
    if (repeat < 0 || repeat > kMaxRepeat) throw invalid_argument("repeat is {}, expected 0 to {}", repeat, kMaxRepeat);
    std::optional<FilePath> folder;
    if (find_field(request.fields(), "save") != nullptr) folder = string_field(request.fields(), "save");

    const Backend::Scope scope{backend_};
    const Job job = prepare(request);
    const std::string ignored = request.ignored().empty() ? "" : dump_json(request.ignored());
    if (is_strict_ && !ignored.empty()) throw invalid_argument("these have no meaning in the request: {}", ignored);
    std::string fields = R"("outputs":)" + outputs_to_json(job(), folder);
    if (!ignored.empty()) fields += R"(,"ignored":)" + ignored;
    const auto run_to_end = [&] {
      const Outputs outputs = job();
      backend_.finish();
    };
    if (repeat > 0) fields += fmt::format(R"(,"ms":{:.6g})", 1000 * seconds_of(run_to_end, repeat));
    if (profile) fields += R"(,"profile":)" + profile_to_json(job);
    return fields;
  }

  std::string profile_to_json(const Job& job) const {
    nlohmann::json programs = nlohmann::json::array();
    for (const ProgramTime& row : backend_.profile([&] { job(); })) {
      programs.push_back({{"name", row.name}, {"draws", row.draws}, {"ms", row.milliseconds}, {"layer", row.layer}});
    }
    return dump_json(programs);
  }

  Job prepare(Request& request) const {
    std::vector<std::string_view> fields;
    for (const RequestKind& kind : kinds_) {
      fields.push_back(kind.fields[0]);
      if (find_field(request.fields(), kind.fields[0]) == nullptr) continue;
      std::vector<std::string_view> known = kind.fields;
      known.insert(known.end(), {"id", "save", "repeat", "profile"});
      request.ignore_all_but(request.fields(), known);
      return kind.prepare(backend_, request);
    }
    throw invalid_argument("the request has none of the fields {}", fmt::join(fields, ", "));
  }

  std::string outputs_to_json(const Outputs& outputs, const std::optional<FilePath>& folder) {
    std::string items;
    for (std::size_t i = 0; i < outputs.tensors.size(); ++i) {
      if (i > 0) items += ',';
      if (outputs.names) items += dump_json(outputs.names->at(i)) + ':';
      items += folder ? save_output(outputs.tensors[i], *folder) : tensor_to_json(outputs.tensors[i]);
    }
    return outputs.names ? '{' + items + '}' : '[' + items + ']';
  }

  // An output's own name comes from a model's file, so it is no safe file name.
  std::string save_output(const Tensor& tensor, const std::filesystem::path& folder) {
    // A forward slash, since the client may be on another system, as under Wine or WSL.
    const std::string path = fmt::format("{}{}output-{:08x}-{}.npy", to_utf8(folder), folder.has_filename() ? "/" : "",
                                         run_tag_, files_saved_++);
    save_npy(path, tensor);
    return dump_json({{"npy", path}});
  }

  Backend backend_;
  bool is_strict_;
  ModelCache models_;
  std::vector<RequestKind> kinds_ = {
      {{"kernel", "inputs", "attrs"}, prepare_kernel_request},
      {{"gradient", "inputs", "attrs", "dy"}, prepare_gradient_request},
      {{"train", "model", "inputs", "targets", "signature"}, prepare_train_request},
      {{"model", "inputs", "signature"}, std::bind_front(prepare_model_request, std::ref(models_))},
  };
  /// Keeps the files of servers that share a folder apart.
  unsigned run_tag_ = std::random_device{}();
  std::int64_t files_saved_ = 0;
};

}  // namespace

void serve_batch(const Backend& backend, std::istream& in, std::ostream& out, bool is_strict) {
  BatchServer server{backend, is_strict};
  while (out && in.rdbuf()->sgetc() != std::streambuf::traits_type::eof()) {
    out << server.reply_to_next(*in.rdbuf()) << std::endl;
  }
}

}  // namespace fragflow::tools
