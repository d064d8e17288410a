package shop;

import java.util.*;
import java.util.stream.IntStream;
import org.springframework.boot.SpringApplication;
import org.springframework.boot.autoconfigure.SpringBootApplication;
import org.springframework.web.bind.annotation.*;

// Spring Boot on Netty, with a bounded cache whose entries are replaced all the time.
@SpringBootApplication(proxyBeanMethods = false)
@RestController
public class Catalogue {
    public record Offer(String title, int cents) {}

    private final Map<Integer, List<Offer>> latest = Collections.synchronizedMap(new HashMap<>());

    @GetMapping(value = "/page.html", produces = "application/json")
    public List<Offer> page(@RequestParam("item") int item) {
        var offers = IntStream.range(0, 200).mapToObj(n -> new Offer("Offer " + n + " of " + item, n)).toList();
        latest.put(item % 200, offers);
        return offers;
    }

    public static void main(String[] words) {
        SpringApplication.run(Catalogue.class, "--server.address=127.0.0.1", "--server.port=" + words[0]);
    }
}
