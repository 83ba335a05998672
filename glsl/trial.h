#pragma once

namespace fragflow::glsl {

/// What a draw of a shader in checked mode does in place of its usual work. By default, nothing else.
struct Trial {
  /// If not negative, only the fragments that loop more often than this survive.
  int allowed_iterations = -1;
  /// For a strict shader of elements: a bit for each lane of a texel for which `main` is not called.
  int skipped_lanes = 0;
  /// For a strict shader: each element becomes 1 if `main` has written it, and otherwise 0.
  bool reports_writes = false;

  /// The value of `ff_page.y`.
  int word() const {
    return allowed_iterations >= 0 ? allowed_iterations : ~(skipped_lanes | (reports_writes ? 16 : 0));
  }
};

/// How a strict shader reads that word.
inline constexpr const char* kTrialFunctions = R"glsl(
int ff_written = 0;
bool ff_skips(int lane) { return (max(~ff_page.y, 0) >> lane & 1) != 0; }
bool ff_reports() { return ~ff_page.y >= 16; }
)glsl";

}  // namespace fragflow::glsl
