"""Makes a library's database in the current folder, serves Django's admin for it, and prints the address."""

import shutil
import sys

import django
from django.conf import settings
from django.core.management import call_command

CONTRIB = "django.contrib"
settings.configure(
    SECRET_KEY="only for tests",
    ALLOWED_HOSTS=["127.0.0.1"],
    ROOT_URLCONF="library.urls",
    INSTALLED_APPS=[f"{CONTRIB}.{app}" for app in ["admin", "auth", "contenttypes", "sessions", "messages", "staticfiles"]]
    + ["library"],
    MIDDLEWARE=[
        f"{CONTRIB}.sessions.middleware.SessionMiddleware",
        "django.middleware.csrf.CsrfViewMiddleware",
        f"{CONTRIB}.auth.middleware.AuthenticationMiddleware",
        f"{CONTRIB}.messages.middleware.MessageMiddleware",
    ],
    TEMPLATES=[
        {
            "BACKEND": "django.template.backends.django.DjangoTemplates",
            "APP_DIRS": True,
            "OPTIONS": {
                "context_processors": [
                    "django.template.context_processors.request",
                    f"{CONTRIB}.auth.context_processors.auth",
                    f"{CONTRIB}.messages.context_processors.messages",
                ]
            },
        }
    ],
    DATABASES={"default": {"ENGINE": "django.db.backends.sqlite3", "NAME": "library.db"}},
    DEFAULT_AUTO_FIELD="django.db.models.AutoField",
    # Messages then end with the session, and none is left in a cookie for the next test.
    MESSAGE_STORAGE=f"{CONTRIB}.messages.storage.session.SessionStorage",
    # The usual hash takes most of a second at each sign-in.
    PASSWORD_HASHERS=[f"{CONTRIB}.auth.hashers.MD5PasswordHasher"],
    STATIC_URL="/static/",
    MEDIA_URL="/media/",
    MEDIA_ROOT="media",
    TIME_ZONE="UTC",
)
django.setup()

# These can be imported only once Django is set up.
from django.contrib.auth.models import User
from django.contrib.staticfiles.handlers import StaticFilesHandler
from django.core.servers.basehttp import ThreadedWSGIServer, WSGIRequestHandler
from django.core.wsgi import get_wsgi_application
from django.db import connection
from library.models import Author, Book, Topic

call_command("migrate", run_syncdb=True, verbosity=0)
User.objects.create_superuser("ada", password=sys.argv[1])
authors = [Author.objects.create(name=name) for name in ["Ann Lee", "Ann Leeson"]]
topics = [Topic.objects.create(name=name) for name in ["Art", "Art history", "Sailing"]]
for title in ["Book 1", "Book 10", "Book 2"]:
    book = Book.objects.create(title=title, binding="hard", author=authors[0], published="2001-02-03", in_print=True)
    book.topics.add(topics[2])
connection.close()
shutil.copy("library.db", "fresh.db")

server = ThreadedWSGIServer(("127.0.0.1", 0), WSGIRequestHandler)
server.set_app(StaticFilesHandler(get_wsgi_application()))
print(f"http://127.0.0.1:{server.server_port}", flush=True)
server.serve_forever()
