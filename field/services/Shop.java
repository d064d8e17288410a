import org.apache.catalina.Context;
import org.apache.catalina.connector.Connector;
import org.apache.catalina.startup.Tomcat;

class Shop {
    public static void main(String[] words) throws Exception {
        Tomcat tomcat = new Tomcat();
        tomcat.setPort(Integer.parseInt(words[0]));
        Connector connector = tomcat.getConnector();
        connector.setProperty("address", "127.0.0.1");
        connector.setProperty("compression", "on");
        Context site = tomcat.addContext("", System.getProperty("user.dir"));
        site.addMimeMapping("html", "text/html");
        Tomcat.addServlet(site, "files", "org.apache.catalina.servlets.DefaultServlet");
        site.addServletMappingDecoded("/", "files");
        tomcat.start();
        tomcat.getServer().await();
    }
}
