#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <chrono>
#include <istream>
#include <ostream>
#include <random>

#include "base/errors.h"
#include "fragflow/io.h"
#include "runtime/files/json.h"
#include "runtime/ops/attr_reader.h"
#include "tools/batch/model_requests.h"
#include "tools/batch/request.h"
#include "tools/commands.h"

namespace fragflow::tools {
namespace {

constexpr int kMaxRepeat = 1'000'000;

/// A request is of the first kind whose field it has.
struct RequestKind {
  std::string_view field;
  std::function<Job(const Backend&, const nlohmann::json& request)> prepare;
};

/// Reads a line, but keeps no more of it than `parse_json` needs to refuse it. False at the end of input.
bool read_request_line(std::streambuf& in, std::string& line) {
  line.clear();
  for (int c = in.sbumpc(); c != '\n'; c = in.sbumpc()) {
    if (c == std::streambuf::traits_type::eof()) return !line.empty();
    if (std::ssize(line) <= kMaxJsonBytes) line.push_back(static_cast<char>(c));
  }
  return true;
}

class BatchServer {
 public:
  explicit BatchServer(Backend backend) : backend_{std::move(backend)} {}

  std::string reply_to(std::string_view line) {
    std::string id = "null";
    const auto refusal = [&](ErrorCode code, std::string_view message) {
      return fmt::format(R"({{"id":{},"error":{{"code":"{}","message":{}}}}})", id, to_string(code),
                         dump_json(message));
    };
    try {
      const nlohmann::json request = parse_json(line);
      if (!request.is_object()) throw invalid_argument("the request is {}, expected an object", json_excerpt(request));
      if (const nlohmann::json* given = find_field(request, "id")) id = dump_json(*given);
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
  std::string serve_making_room(const nlohmann::json& request) {
    try {
      return serve(request);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::resource_exhausted || !models_.release()) throw;
      return serve(request);
    }
  }

  /// The fields of the reply that follow its id.
  std::string serve(const nlohmann::json& request) {
    int repeat = 0;
    bool profile = false;
    AttrReader{request}.optional("repeat", repeat).optional("profile", profile);
    if (repeat < 0 || repeat > kMaxRepeat) throw invalid_argument("repeat is {}, expected 0 to {}", repeat, kMaxRepeat);
    std::optional<std::filesystem::path> folder;
    if (find_field(request, "save") != nullptr) folder = string_field(request, "save");

    const Backend::Scope scope{backend_};
    const Job job = prepare(request);
    std::string fields = R"("outputs":)" + outputs_to_json(job(), folder);
    if (repeat > 0) fields += fmt::format(R"(,"ms":{:.6g})", median_milliseconds(job, repeat));
    if (profile) fields += R"(,"profile":)" + profile_to_json(job);
    return fields;
  }

  std::string profile_to_json(const Job& job) const {
    nlohmann::json programs = nlohmann::json::array();
    for (const auto& [name, draws, milliseconds, layer] : backend_.profile([&] { job(); })) {
      programs.push_back({{"name", name}, {"draws", draws}, {"ms", milliseconds}, {"layer", layer}});
    }
    return dump_json(programs);
  }

  Job prepare(const nlohmann::json& request) const {
    std::vector<std::string_view> fields;
    for (const RequestKind& kind : kinds_) {
      if (find_field(request, kind.field) != nullptr) return kind.prepare(backend_, request);
      fields.push_back(kind.field);
    }
    throw invalid_argument("the request has none of the fields {}", fmt::join(fields, ", "));
  }

  std::string outputs_to_json(const Outputs& outputs, const std::optional<std::filesystem::path>& folder) {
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
    const std::filesystem::path path = folder / fmt::format("output-{:08x}-{}.npy", run_tag_, files_saved_++);
    save_npy(path, tensor);
    return dump_json({{"npy", path.string()}});
  }

  double median_milliseconds(const Job& job, int runs) const {
    std::vector<double> times;
    for (int run = 0; run < runs; ++run) {
      const auto start = std::chrono::steady_clock::now();
      const Outputs outputs = job();
      backend_.finish();
      times.push_back(std::chrono::duration<double, std::milli>{std::chrono::steady_clock::now() - start}.count());
    }
    std::sort(times.begin(), times.end());
    return (times[(runs - 1) / 2] + times[runs / 2]) / 2;
  }

  Backend backend_;
  ModelCache models_;
  std::vector<RequestKind> kinds_ = {
      {"kernel", prepare_kernel_request},
      {"gradient", prepare_gradient_request},
      {"train", prepare_train_request},
      {"model", std::bind_front(prepare_model_request, std::ref(models_))},
  };
  /// Keeps the files of servers that share a folder apart.
  unsigned run_tag_ = std::random_device{}();
  std::int64_t files_saved_ = 0;
};

}  // namespace

void serve_batch(const Backend& backend, std::istream& in, std::ostream& out) {
  BatchServer server{backend};
  for (std::string line; out && read_request_line(*in.rdbuf(), line);) {
    out << server.reply_to(line) << std::endl;
  }
}

}  // namespace fragflow::tools
