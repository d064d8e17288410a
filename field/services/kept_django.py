"""Two leaks, beside a bounded cache and Django's own garbage."""

import collections
import itertools

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.template import Context, Engine
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"], SECRET_KEY="trial")
PAGES, RECENT, numbers = {}, collections.deque(maxlen=50), itertools.count()
page = Engine().from_string("{% for row in rows %}<p>{{ row.name }}</p>{% endfor %}")


class Audit:
    requests = []  # noqa: RUF012


def show(request):
    text = page.render(Context({"rows": [{"name": f"row {n}"} for n in range(20)]}))
    Audit.requests.append(request)
    PAGES[next(numbers)] = text * 20
    RECENT.append(text * 50)
    return HttpResponse(text)


urlpatterns = [path("page.html", show)]
application = get_wsgi_application()
