import io.netty.handler.codec.http.*;
import io.netty.handler.codec.http.multipart.*;

// Netty issue 10351: the name of each temporary file is kept until the JVM exits.
class Uploads {
    public static void main(String[] words) throws Exception {
        var factory = new DefaultHttpDataFactory(true);
        factory.setBaseDir(".");
        factory.setDeleteOnExit(true);
        System.out.println("ready");
        for (;; Thread.sleep(20)) {
            for (int i = 0; i < 20; i++) {
                var request = new DefaultHttpRequest(HttpVersion.HTTP_1_1, HttpMethod.POST, "/");
                factory.createAttribute(request, "comment").setValue("a form's field");
                factory.cleanRequestHttpData(request);
            }
        }
    }
}
