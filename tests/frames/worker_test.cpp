#include <future>

#include "fragflow/fragflow.h"
#include "samples/desktop/texture_worker.h"
#include "tests/support/host_context.h"
#include "tests/support/support.h"

namespace fragflow::test {
namespace {

using samples::TextureWorker;

void poll_until(const std::function<bool()>& condition) {
  while (!condition()) std::this_thread::sleep_for(std::chrono::milliseconds{1});
}

TEST_CASE("a worker loads and runs a model in a shared context, while the application goes on", "[frames][gl]") {
  const HostContext application;
  const HostContext shared{HostApi::es, &application};
  application.make_current();
  const gl::Functions& gl = application.gl();
  const GlTexture input = application.texture(GL_RGBA8, 64, 64);
  const GlTexture output = application.texture(GL_RGBA8, 1, 1);
  GLuint framebuffer = 0;
  gl.GenFramebuffers(1, &framebuffer);
  TextureWorker::Setup setup{shared.adopting(), [&](bool is_on) { is_on ? shared.make_current() : shared.release(); }};

  SECTION("each result is of the frame that was submitted") {
    std::promise<void> may_load;
    setup.load = [&](const Backend& backend) -> TextureWorker::Job {
      may_load.get_future().wait();
      const Model model =
          sequential(backend, {.shape = Shape{-1, 8, 8, 3}}, {Layer{"AveragePooling2D", {{"pool_size", 8}}}});
      const FrameView view{InputFrame::rgb(backend, input), {.size = 8}};
      return [=] { to_texture(1 - model(view.pixels()), output); };
    };
    TextureWorker worker{gl, setup};
    CHECK_FALSE(worker.is_idle());
    may_load.set_value();
    poll_until([&] { return worker.is_idle(); });
    for (const double red : {0.0, 51.0, 204.0, 255.0}) {
      gl.BindFramebuffer(GL_FRAMEBUFFER, framebuffer);
      gl.FramebufferTexture2D(GL_FRAMEBUFFER, GL_COLOR_ATTACHMENT0, GL_TEXTURE_2D, input.name, 0);
      gl.ClearColor(static_cast<float>(red / 255), 1, 0, 1);
      gl.Clear(GL_COLOR_BUFFER_BIT);
      worker.submit();
      CHECK_FALSE(worker.is_idle());
      poll_until([&] { return worker.collect(); });
      CHECK(application.read(output) == std::vector<double>{255 - red, 0, 255, 255});
    }
    worker.submit();  // It may end with a job under way.
  }
  SECTION("its error reaches the application") {
    setup.load = [](const Backend& backend) -> TextureWorker::Job {
      return [model = Model::load(backend, "absent.onnx")] {};
    };
    const TextureWorker worker{gl, setup};
    CHECK(refuses([&] { poll_until([&] { return worker.is_idle(); }); }, {"absent.onnx"}));
  }
}

}  // namespace
}  // namespace fragflow::test
